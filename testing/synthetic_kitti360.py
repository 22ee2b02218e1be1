"""Writes a procedural drive in KITTI-360's layout, and computes the exact labels that an import should approximate.

The file formats follow the devkit's readers, and the constants here are independent of the importer's.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from scenario_gen import load_scenario
from scenario_gen.cameras.calibration.kitti360 import EGO_FROM_POSE, load_fisheye_cameras, load_front_camera
from scenario_gen.cameras.from_spec import build_rig
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.core.transforms import make_camera_pose, make_pose, transform_points
from scenario_gen.importers.kitti360.ego_mask import build_default_ego_mask
from scenario_gen.labeling.geometric import compute_view_labels
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.raytrace.environment import sample_lighting
from scenario_gen.renderers.raytrace.shading import raytrace_srgb_image
from scenario_gen.spec.schema import Conditions, EgoSpec, SceneSpec
from scenario_gen.world.layouts import build_layout
from scenario_gen.world.motion import advance_scene

DRIVE = 3
STATIC_FRAME_INDEX = -1
# The `id` and `kittiId` columns of the devkit's labels.py, by this project's class.
OBJECT_SEMANTIC_IDS = {"person": 24, "rider": 25, "car": 26, "truck": 27, "bus": 28, "motorcycle": 32, "bicycle": 33}
OBJECT_KITTI_IDS = {"person": 19, "rider": 20, "car": 13, "truck": 14, "bus": 34, "motorcycle": 17, "bicycle": 18}
SCENERY_SEMANTIC_IDS = {
    "road": 7,
    "sidewalk": 8,
    "terrain": 22,
    "building": 11,
    "vegetation": 21,
    "fence": 13,
    "pole": 17,
    "other": 44,
}
WORLD_FROM_SCENE = make_pose((3003.5, 367.7, 127.2), 57)
STATIC_POINT_DTYPE = [("x", "<f4"), ("y", "<f4"), ("z", "<f4"), ("red", "u1"), ("green", "u1"), ("blue", "u1")]
STATIC_POINT_DTYPE += [("semantic", "<i4"), ("instance", "<i4"), ("visible", "u1"), ("confidence", "<f4")]
DYNAMIC_POINT_DTYPE = [*STATIC_POINT_DTYPE[:-1], ("timestamp", "<i4"), STATIC_POINT_DTYPE[-1]]
UNIT_CUBE_VERTICES = np.array([(x, y, z) for x in (0.5, -0.5) for y in (0.5, -0.5) for z in (0.5, -0.5)])


class BoxEntry(NamedTuple):
    """One element of a box file."""

    kitti_id: int
    object_index: int
    frame_index: int
    window: tuple[int, int]
    transform: np.ndarray  # (4, 4), from the unit cube to the world


class LidarScan(NamedTuple):
    """The labeled points of one frame."""

    points: np.ndarray  # (N, 3) in the world frame
    instance_ids: np.ndarray  # (N,)
    frame_indices: np.ndarray  # (N,)
    is_moving: np.ndarray  # (N,)


def format_drive_name(drive):
    """Returns the directory name of `drive`."""
    return f"2013_05_28_drive_{drive:04d}_sync"


def create_parent_directory(path):
    """Creates the parent directory of `path`, and returns `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def format_numbers(values):
    """Returns the flattened `values`, separated by spaces."""
    return " ".join(f"{value:.10g}" for value in np.ravel(values))


def write_point_cloud(root, drive, window, points, instance_ids, frame_indices=None):
    """Writes the static cloud of `window`, or its dynamic cloud given `frame_indices`. Returns its relative path."""
    is_static = frame_indices is None
    vertices = np.zeros(len(points), STATIC_POINT_DTYPE if is_static else DYNAMIC_POINT_DTYPE)
    vertices["x"], vertices["y"], vertices["z"] = np.transpose(points)
    vertices["semantic"] = instance_ids // 1000
    vertices["instance"] = instance_ids
    vertices["visible"] = 1
    vertices["confidence"] = 1
    if not is_static:
        vertices["timestamp"] = frame_indices
    ply_types = {"float32": "float", "uint8": "uchar", "int32": "int"}
    properties = "".join(f"property {ply_types[vertices.dtype[name].name]} {name}\n" for name in vertices.dtype.names)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex {len(vertices)}\n{properties}end_header\n"
    directory = f"data_3d_semantics/train/{format_drive_name(drive)}/{'static' if is_static else 'dynamic'}"
    relative_path = f"{directory}/{window[0]:010d}_{window[1]:010d}.ply"
    create_parent_directory(root / relative_path).write_bytes(header.encode() + vertices.tobytes())
    return relative_path


def format_opencv_matrix(name, matrix):
    """Returns the XML element `name` for `matrix`."""
    shape = f"<rows>{len(matrix)}</rows><cols>{matrix.shape[1]}</cols><dt>f</dt>"
    return f'<{name} type_id="opencv-matrix">{shape}<data>\n {format_numbers(matrix)}</data></{name}>'


def write_boxes(root, drive, boxes):
    """Writes the box file of `drive` with the BoxEntry list `boxes`, and returns its path."""
    mesh = format_opencv_matrix("vertices", UNIT_CUBE_VERTICES) + format_opencv_matrix("faces", np.zeros((12, 3)))
    elements = "".join(
        f"<object{index}><index>{index}</index><label>unused</label><semanticId>{box.kitti_id}</semanticId>"
        f"<instanceId>{box.object_index}</instanceId><timestamp>{box.frame_index}</timestamp>"
        f"<start_frame>{box.window[0]}</start_frame><end_frame>{box.window[1]}</end_frame>"
        f"{format_opencv_matrix('transform', box.transform)}{mesh}</object{index}>\n"
        for index, box in enumerate(boxes)
    )
    path = create_parent_directory(root / f"data_3d_bboxes/train/{format_drive_name(drive)}.xml")
    path.write_text(f'<?xml version="1.0"?>\n<opencv_storage>\n{elements}</opencv_storage>\n')
    return path


def write_splits(root, train, val):
    """Writes the split lists of the static clouds at the relative paths `train` and `val`."""
    for split, relative_paths in (("train", train), ("val", val)):
        path = create_parent_directory(root / f"data_3d_semantics/train/2013_05_28_drive_{split}.txt")
        path.write_text("".join(f"{relative_path}\n" for relative_path in relative_paths))


def write_calibration(directory, width_px):
    """Writes the calibration of the bundled `kitti360` rig at `width_px`, and of a front camera, to `directory`."""
    scenario = load_scenario("quickstart", [f"rig={{preset: kitti360, width_px: {width_px}}}", "require=[]"])
    cameras = build_rig(scenario.base_spec).cameras
    extrinsics = {"image_00": make_camera_pose((1.6, 0.3, 1.6))}
    extrinsics |= {camera.name: camera.ego_from_camera for camera in cameras}
    pose_from_ego = np.linalg.inv(EGO_FROM_POSE)
    lines = (f"{name}: {format_numbers((pose_from_ego @ matrix)[:3])}\n" for name, matrix in extrinsics.items())
    create_parent_directory(directory / "calib_cam_to_pose.txt").write_text("".join(lines))
    pinhole = "S_rect_0{0}: 1408 376\nR_rect_0{0}: 1 0 0 0 1 0 0 0 1\nP_rect_0{0}: 552 0 682 0 0 552 238 0 0 0 1 0\n"
    (directory / "perspective.txt").write_text(pinhole.format(0) + pinhole.format(1))
    for camera in cameras:
        lens = camera.lens
        sections = {
            "mirror": {"xi": lens.xi},
            "distortion": dict(zip(("k1", "k2", "p1", "p2"), lens.k + lens.p, strict=True)),
            "projection": dict(zip(("gamma1", "gamma2", "u0", "v0"), lens.focal_px + lens.center_px, strict=True)),
        }
        text = f"%YAML:1.0\n---\nmodel_type: MEI\nimage_width: {width_px}\nimage_height: {width_px}\n"
        for name, values in sections.items():
            text += f"{name}_parameters:\n" + "".join(f"   {key}: {value}\n" for key, value in values.items())
        (directory / f"{camera.name}.yaml").write_text(text)


def simulate_lidar_scan(accelerated_scene, rng, azimuth_count):
    """Returns the (N, 3) points and (N,) faces of one revolution of a 64-beam lidar and of a vertical line scanner.

    The ranges have 2 cm of noise, and 20% of the returns are dropped.
    """
    azimuths = (np.arange(azimuth_count) + rng.random()) * 2 * np.pi / azimuth_count
    elevation, azimuth = map(np.ravel, np.meshgrid(np.radians(np.linspace(-24.8, 2, 64)), azimuths))
    beams = np.column_stack(
        [np.cos(elevation) * np.cos(azimuth), np.cos(elevation) * np.sin(azimuth), np.sin(elevation)]
    )
    line_angles = np.linspace(0, np.pi, 360)
    line_beams = np.column_stack([np.zeros_like(line_angles), np.cos(line_angles), np.sin(line_angles)])
    rays = np.vstack([beams, line_beams]).astype(np.float32)
    origin = transform_points(accelerated_scene.scene.world_from_ego, (0.8, 0, 1.75))
    hits = accelerated_scene.intersector.intersect_rays(origin, rays)
    has_return = (hits.range_m < 80) & (rng.random(len(rays)) > 0.2)
    ranges_m = hits.range_m[has_return] + rng.normal(0, 0.02, has_return.sum())
    return origin + rays[has_return] * ranges_m[:, None], hits.face_indices[has_return]


def build_initial_scene(layout, seed):
    """Returns the scene of `layout` and `seed` with a clear ego lane, and with only the classes of KITTI-360."""
    scene = build_layout(SceneSpec(layout=layout), seed)
    excluded_actors = [
        actor
        for actor in scene.actors
        if abs(actor.position_m[1]) < 1.3 or actor.components[-1].class_name not in OBJECT_SEMANTIC_IDS
    ]
    return scene.without_actors(excluded_actors)


def iter_components(scene):
    """Yields each labeled component of `scene` as its actor, its instance id and itself."""
    for actor in scene.actors:
        for instance_id, component in enumerate(actor.components, actor.instance_id):
            yield actor, instance_id, component


def iter_box_entries(scene, frame_index, windows):
    """Yields the boxes of `scene` at `frame_index`. A static object has one box in each of `windows`."""
    for actor, instance_id, component in iter_components(scene):
        bounds = component.mesh.bounds
        # Annotated boxes are larger than their objects.
        scale = np.diag([*np.ptp(bounds, axis=0) * (1.1, 1.2, 1.1) + 0.1, 1])
        transform = WORLD_FROM_SCENE @ actor.world_from_actor @ make_pose(bounds.mean(axis=0)) @ scale
        kitti_id = OBJECT_KITTI_IDS[component.class_name]
        for window in windows:
            if actor.speed_kmh and window[0] <= frame_index <= window[1]:
                yield BoxEntry(kitti_id, instance_id, frame_index, window, transform)
            elif frame_index == window[0]:
                yield BoxEntry(kitti_id, instance_id, STATIC_FRAME_INDEX, window, transform)


def write_windows(root, split_by_window, scans_by_frame):
    """Writes the static and dynamic cloud of each window of `split_by_window`, and the split lists."""
    paths_by_split = {"train": [], "val": []}
    for window, split in split_by_window.items():
        scans = [scans_by_frame[frame_index] for frame_index in range(window[0], window[1] + 1)]
        points, instance_ids, frame_indices, is_moving = map(np.concatenate, zip(*scans, strict=True))
        paths_by_split[split].append(
            write_point_cloud(root, DRIVE, window, points[~is_moving], instance_ids[~is_moving])
        )
        write_point_cloud(root, DRIVE, window, points[is_moving], instance_ids[is_moving], frame_indices[is_moving])
    write_splits(root, **paths_by_split)


def write_drive(
    root, seed, split_by_window, image_frames, *, layout="residential", width_px=700, step_m=3.0, azimuth_count=900
):
    """Writes a drive under `root`, with the (first, last) frame windows of `split_by_window`.

    Only `image_frames` have images. Returns their exact labels by frame index, camera name and KITTI-360 instance id.
    """
    rng = np.random.default_rng(seed)
    drive_name = format_drive_name(DRIVE)
    last_frame = max(window[1] for window in split_by_window)
    write_calibration(root / "calibration", width_px)
    cameras = [
        replace(camera, ego_mask=build_default_ego_mask(camera))
        for camera in load_fisheye_cameras(root / "calibration")
    ]
    initial_scene = build_initial_scene(layout, seed)
    lighting = sample_lighting(Conditions(), seed)

    # Lookup tables, indexed by the scene's instance ids and class ids.
    kitti_instance_ids = np.zeros(initial_scene.instance_count + 1, int)
    is_moving = np.zeros(len(kitti_instance_ids), bool)
    for actor, instance_id, component in iter_components(initial_scene):
        kitti_instance_ids[instance_id] = OBJECT_SEMANTIC_IDS[component.class_name] * 1000 + instance_id
        is_moving[instance_id] = bool(actor.speed_kmh)
    scenery_instance_ids = np.zeros(256, int)
    for class_name, semantic_id in SCENERY_SEMANTIC_IDS.items():
        scenery_instance_ids[CLASS_ID[class_name]] = semantic_id * 1000

    scans_by_frame = {}
    boxes = []
    pose_lines = []
    exact_labels = {frame_index: {} for frame_index in image_frames}
    for frame_index in range(1, last_frame + 1):
        scene = advance_scene(initial_scene, frame_index * 0.1, EgoSpec())
        scene = replace(scene, world_from_ego=make_pose(((frame_index - last_frame / 2) * step_m, 0, 0)))
        accelerated_scene = AcceleratedScene(scene)
        world_from_pose = WORLD_FROM_SCENE @ scene.world_from_ego @ EGO_FROM_POSE
        pose_lines.append(f"{frame_index} {format_numbers(world_from_pose[:3])}\n")
        boxes += iter_box_entries(scene, frame_index, split_by_window)

        points, faces = simulate_lidar_scan(accelerated_scene, rng, azimuth_count)
        instance_ids = accelerated_scene.face_instances[faces]
        scenery_ids = scenery_instance_ids[accelerated_scene.face_classes[faces]]
        scans_by_frame[frame_index] = LidarScan(
            points=transform_points(WORLD_FROM_SCENE, points),
            instance_ids=np.where(instance_ids, kitti_instance_ids[instance_ids], scenery_ids),
            frame_indices=np.full(len(points), frame_index),
            is_moving=is_moving[instance_ids],
        )

        if frame_index not in image_frames:
            continue
        filename = f"{frame_index:010d}.png"
        for camera in cameras:
            view = View(accelerated_scene, camera)
            path = create_parent_directory(root / "data_2d_raw" / drive_name / camera.name / "data_rgb" / filename)
            Image.fromarray(raytrace_srgb_image(view, lighting)).save(path, compress_level=1)
            exact_labels[frame_index][camera.name] = {
                int(kitti_instance_ids[label.instance]): label for label in compute_view_labels(view)
            }
        if frame_index == image_frames[0]:
            instance_pass = View(accelerated_scene, load_front_camera(root / "calibration")).render_instance_pass()
            path = create_parent_directory(root / f"data_2d_semantics/train/{drive_name}/image_00/instance/{filename}")
            Image.fromarray(kitti_instance_ids[instance_pass].astype(np.uint16)).save(path)
    create_parent_directory(root / f"data_poses/{drive_name}/poses.txt").write_text("".join(pose_lines))
    write_boxes(root, DRIVE, boxes)
    write_windows(root, split_by_window, scans_by_frame)
    return exact_labels


def compute_box_iou(first, second):
    """Returns the IoU of the (x, y, width, height) boxes `first` and `second`."""
    min_corner = np.maximum(first[:2], second[:2])
    max_corner = np.minimum(np.add(first[:2], first[2:]), np.add(second[:2], second[2:]))
    intersection = np.prod(np.maximum(max_corner - min_corner, 0))
    return intersection / (first[2] * first[3] + second[2] * second[3] - intersection)


def compare_with_ground_truth(dataset, exact_labels):
    """Returns the accuracy of the imported `dataset` against the `exact_labels` of `write_drive`.

    An object is expected to have a label if it is at least 8 px large and 25% visible.
    """
    ious = []
    counts = {"occluded_label_count": 0, "expected_count": 0, "missing_count": 0}
    for record in dataset:
        for image_record in record.pictures:
            ground_truth = exact_labels[int(record.id[-10:])][image_record.camera]
            for label in image_record.labels:
                if label.ignore:
                    continue
                if label.instance in ground_truth:
                    ious.append(compute_box_iou(label.bbox, ground_truth[label.instance].bbox))
                else:
                    ious.append(0)
                    counts["occluded_label_count"] += 1
            expected_ids = {
                instance_id
                for instance_id, label in ground_truth.items()
                if max(label.bbox[2:]) >= 8 and label.visible_fraction >= 0.25
            }
            counts["expected_count"] += len(expected_ids)
            counts["missing_count"] += len(expected_ids - {label.instance for label in image_record.labels})
    return {"mean_iou": float(np.mean(ious)), "label_count": len(ious), **counts}
