"""Edits give the same result on procedural scenes and on both grid formats."""

import numpy as np
import pytest
import yaml
from hypothesis import given

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.labeling.geometric import compute_view_labels
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.raycast.view import AcceleratedScene, View
from scenario_gen.renderers.raytrace.environment import sample_lighting
from scenario_gen.renderers.raytrace.shading import raytrace_srgb_image
from scenario_gen.scene.storage import deserialize_scene, serialize_scene
from scenario_gen.spec.schema import Conditions
from testing.helpers import sample_first_view, write_spec
from testing.strategies import BOX_ACTORS, POSITIONS, PROPERTY_SETTINGS

PROCEDURAL_EDITS = (
    "fill: {class: car, min_m: [8, -1, 0], max_m: [12.4, 1, 1.6]}",
    "fill: {class: building, min_m: [4, 4, 0], max_m: [12, 4.8, 3.2]}",
)


def write_grid(directory, grid_format):
    """Writes the scene of `PROCEDURAL_EDITS` as a grid. Its road is not at z = 0, and has a hole under the car."""
    i, j, k = np.indices((200, 200, 16)) + 0.5
    if grid_format == "occ3d":
        x, y, z = i * 0.4 - 40, j * 0.4 - 40, k * 0.4 - 0.4
    else:
        x, y, z = j / 2 - 50 + 0.94, 50 - i / 2, k / 2 - 3
    grid = np.where((z < 0) & (z > -0.3), 11, 17).astype(np.uint8)
    is_car = (x > 8) & (x < 12.4) & (abs(y) < 1.01)
    grid[is_car] = np.where((z[is_car] > 0) & (z[is_car] < 1.6), 4, 17)
    grid[(x > 4) & (x < 12) & (y > 4) & (y < 4.8) & (z > 0) & (z < 3.2)] = 15
    if grid_format == "occ3d":
        np.savez(directory / "grid.npz", semantics=grid)
        return "grid.npz"
    np.save(directory / "grid.npy", np.column_stack([np.argwhere(grid != 17), grid[grid != 17]]))
    return "grid.npy"


@pytest.fixture(scope="module", params=["procedural", "occ3d", "surroundocc"])
def load_edited_scenario(request, tmp_path_factory):
    """Loads a scenario that applies the given edits to a scene with a car ahead and a wall on the left."""
    directory = tmp_path_factory.mktemp(request.param)
    scene, base_edits = "{layout: empty}", PROCEDURAL_EDITS
    if request.param != "procedural":
        scene = f"{{source: occupancy, format: {request.param}, path: {write_grid(directory, request.param)}}}"
        base_edits = ()
    return lambda *edits: load_scenario(
        write_spec(directory, f"scene: {scene}\nedits: [{', '.join((*base_edits, *edits))}]")
    )


def get_class_and_range(view, point_m):
    """Returns the class id and the range of the pixel that the ego-frame `point_m` projects to."""
    x, y, z = np.subtract(point_m, (0, 0, 1))
    u, v = view.camera.lens.project([[-y, -z, x]])[0][0].round().astype(int)
    return view.render_semantic_pass()[v, u], view.render_range_pass()[v, u]


def test_source_geometry_is_in_ego_frame(load_edited_scenario):
    view = sample_first_view(load_edited_scenario())
    (car,) = compute_view_labels(view)
    assert car.box_3d.center_m == pytest.approx((10.2, 0, 0.8), abs=0.25)
    assert get_class_and_range(view, (6, 4, 2))[0] == CLASS_ID["building"]
    assert get_class_and_range(view, (1, 0, 0)) == (CLASS_ID["road"], pytest.approx(2**0.5, abs=0.02))


def test_remove_leaves_level_road(load_edited_scenario):
    view = sample_first_view(load_edited_scenario("remove: {class: car, within_m: 11}"))
    origins = np.array([(x, y, 5) for x in np.arange(8.1, 12.4, 0.3) for y in np.arange(-0.9, 1, 0.3)])
    hits = view.accelerated_scene.intersector.intersect_rays(
        origins, np.tile(np.float32([0, 0, -1]), (len(origins), 1))
    )
    assert compute_view_labels(view) == []
    assert (view.accelerated_scene.face_classes[hits.face_indices] == CLASS_ID["road"]).all()
    assert np.allclose(hits.range_m, 5, atol=1e-3)


def test_move_changes_only_the_pose(load_edited_scenario):
    (car,) = compute_view_labels(sample_first_view(load_edited_scenario()))
    (moved,) = compute_view_labels(
        sample_first_view(load_edited_scenario("move: {class: car, to: [6, -4], yaw_deg: 90}"))
    )
    assert moved.box_3d.center_m[:2] == pytest.approx((6, -4), abs=0.01)
    assert moved.box_3d.yaw_deg == 90
    assert (moved.instance, moved.box_3d.size_m) == (car.instance, car.box_3d.size_m)


def test_replace_keeps_the_position(load_edited_scenario):
    (car,) = compute_view_labels(sample_first_view(load_edited_scenario()))
    scenario = load_edited_scenario("replace: {nearest: 1, with: {class: bus, name: b}}")
    (bus,) = compute_view_labels(sample_first_view(scenario))
    assert (bus.class_name, bus.actor) == ("bus", "b")
    assert bus.box_3d.center_m[:2] == pytest.approx(car.box_3d.center_m[:2], abs=0.01)


def test_clear_removes_actors_and_cuts_scenery(load_edited_scenario):
    view = sample_first_view(load_edited_scenario("clear: {min_m: [4.8, -2, -2], max_m: [8.8, 6, 9]}"))
    assert compute_view_labels(view) == []
    assert get_class_and_range(view, (6, 4, 2))[0] == CLASS_ID["sky"]
    assert get_class_and_range(view, (10, 4, 2))[0] == CLASS_ID["building"]
    assert get_class_and_range(view, (6, 0, 0))[0] == CLASS_ID["road"]


def test_fill_adds_occluding_scenery(load_edited_scenario):
    view = sample_first_view(load_edited_scenario("fill: {class: vegetation, min_m: [5, -2, 0], max_m: [6, 2, 3]}"))
    assert compute_view_labels(view) == []
    assert get_class_and_range(view, (5, 0, 1)) == (CLASS_ID["vegetation"], pytest.approx(5, abs=0.01))


def test_unmatched_edits_are_reported(load_edited_scenario):
    scenario = load_edited_scenario(
        "remove: {class: car, within_m: 3}", "clear: {min_m: [1, -9, 0], max_m: [2, -8, 1]}"
    )
    assert len(sample_scene(scenario, 0).unmatched_edits) == 2


def test_edited_scene_renders_identically_after_serialization(load_edited_scenario):
    view = sample_first_view(load_edited_scenario("add: {class: cyclist, name: bike, at: [4, -1], speed_kmh: 9}"))
    restored_scene = deserialize_scene(serialize_scene(view.accelerated_scene.scene), "scene.npz")
    restored_view = View(AcceleratedScene(restored_scene), view.camera)
    lighting = sample_lighting(Conditions(time="night"), 0)
    assert compute_view_labels(restored_view) == compute_view_labels(view)
    assert np.array_equal(raytrace_srgb_image(restored_view, lighting), raytrace_srgb_image(view, lighting))


@pytest.mark.integration
@PROPERTY_SETTINGS
@given(BOX_ACTORS, BOX_ACTORS, POSITIONS)
def test_inverse_edits_restore_the_scene(load_test_scenario, actor, other_actor, offset_m):
    def describe_actors(*edits):
        scenario = load_test_scenario(yaml.safe_dump({"edits": [{"add": actor | {"name": "a"}}, *edits]}))
        return [
            (result.name, result.actor_type, np.round(result.position_m, 4).tolist(), result.yaw_deg)
            for result in sample_scene(scenario, 0).scene.actors
        ]

    expected = describe_actors()
    moves = ({"move": {"name": "a", "by_m": [sign * value for value in offset_m]}} for sign in (1, -1))
    assert describe_actors({"add": other_actor | {"name": "b"}}, {"remove": {"name": "b"}}) == expected
    assert describe_actors(*moves) == expected
