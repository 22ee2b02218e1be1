"""The KITTI-360 importer."""
