"""Renders the images of docs/gallery.md.

python -m benchmarks.gallery docs/images
"""

import math
import sys
from pathlib import Path

from PIL import Image

from scenario_gen import load_scenario
from scenario_gen.core.classes import ACTOR_KINDS, ASSET_NAMES_BY_CLASS, BODY_POSE_NAMES
from scenario_gen.io.image_grid import make_image_grid
from scenario_gen.review.overlays import draw_labels
from testing.helpers import render_sample

# The camera index and the sweep combination that show each scenario best.
CORNER_CASE_VIEWS = {
    "reversing-standing": (2, 1),
    "reversing-crossing": (2, 2),
    "child-behind-parked-cars": (0, 0),
    "dooring": (1, 2),
    "hidden-cyclist": (0, 1),
    "pulling-away": (0, 0),
    "turning-across-pedestrian": (0, 2),
    "rare-poses": (2, 0),
    "low-obstacles": (2, 2),
    "degraded": (0, 2),
}
VEHICLE_CLASSES = ("car", "truck", "bus")
# The camera's distance by asset or class name; other assets are at 3 m.
CAMERA_DISTANCES_M = {"car": 7, "pickup": 8, "truck": 12, "bus": 17, "semi": 20}
TILE_WIDTH_PX = 480


def render_view(source, sample_index=0, combination=0, camera_index=0):
    """Returns the image and the labels of one camera."""
    rendered, _, _ = render_sample(load_scenario(source), sample_index, combination)
    return rendered.images[camera_index], rendered.record.pictures[camera_index].labels


def save_grid(tiles, column_count, path):
    width, height = tiles[0].size
    grid = Image.new("RGB", (width * column_count, height * math.ceil(len(tiles) / column_count)), (24, 24, 24))
    for index, tile in enumerate(tiles):
        row, column = divmod(index, column_count)
        grid.paste(tile, (column * width, row * height))
    grid.save(path, quality=82)


def render_corner_case_tile(name, camera_index, combination):
    image, labels = render_view(name, combination=combination, camera_index=camera_index)
    tile = draw_labels(image, [label for label in labels if label.actor], TILE_WIDTH_PX)
    return make_image_grid([(name, [tile])])


def list_actor_specs():
    return [
        *({"class": name, "asset": asset} for name in VEHICLE_CLASSES for asset in ASSET_NAMES_BY_CLASS[name]),
        {"class": "car", "doors_deg": {"front_left": 60}},
        *({"class": "person", "pose": pose} for pose in BODY_POSE_NAMES),
        {"class": "person", "age_years": 2},
        *({"class": name} for name in ACTOR_KINDS if name not in (*VEHICLE_CLASSES, "person")),
    ]


def render_asset_tile(actor_spec, seed):
    distance_m = CAMERA_DISTANCES_M.get(actor_spec.get("asset")) or CAMERA_DISTANCES_M.get(actor_spec["class"], 3)
    camera = {
        "name": "a",
        "lens": {"model": "pinhole", "fov_deg": 42, "size_px": [400, 400]},
        "position_m": [0, 0, 1.3],
        "pitch_deg": math.degrees(0.5 / distance_m),
    }
    spec = {
        "seed": seed,
        "scene": {"layout": "empty"},
        "conditions": {"sun_azimuth_deg": 140, "cloud_cover": 0.3},
        "rig": {"ego_body": False, "cameras": [camera]},
        "edits": [{"add": actor_spec | {"at": [distance_m, 0], "yaw_deg": 130}}],
    }
    image, _ = render_view(spec)
    return draw_labels(image, [], 200)


def write_gallery(output_directory):
    tiles = [render_corner_case_tile(name, *view) for name, view in CORNER_CASE_VIEWS.items()]
    save_grid(tiles, 4, output_directory / "corner-cases.jpg")
    views = [render_view("training-mix", index, camera_index=index % 4) for index in range(12)]
    save_grid([draw_labels(*view, TILE_WIDTH_PX) for view in views], 4, output_directory / "training-mix.jpg")
    views = [render_view("front-camera", index) for index in range(20, 32)]
    save_grid([draw_labels(image, [], TILE_WIDTH_PX) for image, _ in views], 4, output_directory / "front-camera.jpg")
    tiles = [render_asset_tile(actor_spec, seed) for seed, actor_spec in enumerate(list_actor_specs())]
    save_grid(tiles, 10, output_directory / "assets.jpg")


if __name__ == "__main__":
    write_gallery(Path(sys.argv[1]))
