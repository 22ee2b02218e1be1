"""The renderer-independent scene: meshes, lights, actors and voxel grids, and their storage."""
