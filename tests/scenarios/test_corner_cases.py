"""Checks each bundled corner case against the geometry of its protocol."""

import numpy as np
import pytest

from scenario_gen import load_scenario
from scenario_gen.core.transforms import transform_points
from scenario_gen.labeling.geometric import compute_view_labels
from scenario_gen.pipeline.constraint_solver import solve_spec
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.pipeline.variants import SceneVariants
from testing.helpers import compute_labels_by_actor

pytestmark = pytest.mark.integration

CORNER_CASES = (
    "child-behind-parked-cars",
    "degraded",
    "dooring",
    "hidden-cyclist",
    "low-obstacles",
    "pulling-away",
    "rare-poses",
    "reversing-crossing",
    "reversing-standing",
    "turning-across-pedestrian",
)
EGO_REAR_M = -0.92
EGO_FRONT_M = 3.68
EGO_HALF_WIDTH_M = 0.925


def sample_combinations(name):
    scenario = load_scenario(name, ["rig={preset: surround4, width_px: 320}"])
    return [sample_scene(scenario, 0, combination) for combination in range(len(scenario.combinations))]


def compute_bounds(sample, actor_name):
    """Returns the (2, 3) bounds of the actor in the ego frame at the sample's time."""
    triangles = sample.scene.find_actor(actor_name).mesh.triangles
    points_m = transform_points(np.linalg.inv(sample.scene.world_from_ego), triangles)
    return np.array([points_m.min(axis=(0, 1)), points_m.max(axis=(0, 1))])


def compute_center(sample, actor_name):
    return compute_bounds(sample, actor_name).mean(axis=0)


def compute_camera_labels(sample, camera_name):
    return compute_labels_by_actor(next(view for view in sample.views if view.camera.name == camera_name))


def test_reversing_standing():
    for sample in sample_combinations("reversing-standing"):
        max_x, _, max_z = compute_bounds(sample, "target")[1]
        assert (EGO_REAR_M - max_x) / (4 / 3.6) == pytest.approx(2 - sample.spec.time_s, abs=0.17)
        assert abs(compute_center(sample, "target")[1]) < 0.47
        assert max_z == pytest.approx(sample.spec.edits[1].add.height_m, abs=1e-3)
        assert compute_camera_labels(sample, "rear")["target"].area > 100


def test_reversing_crossing():
    samples = sample_combinations("reversing-crossing")
    centers_m = np.array([compute_center(sample, "child") for sample in samples])
    angles_deg = [compute_camera_labels(sample, "rear")["child"].off_axis_deg for sample in samples]
    assert centers_m[:, 1] == pytest.approx([-4 + 5 / 3.6 * sample.spec.time_s for sample in samples], abs=0.01)
    assert -1.9 < centers_m[-1, 0] < EGO_REAR_M - 0.2
    assert angles_deg == sorted(angles_deg, reverse=True)
    assert angles_deg[0] > 45


def test_child_behind_parked_cars():
    day, night = sample_combinations("child-behind-parked-cars")
    near, far, child = (compute_bounds(day, name) for name in ("near", "far", "child"))
    gaps_m = [-EGO_HALF_WIDTH_M - near[1, 1], -EGO_HALF_WIDTH_M - far[1, 1], far[0, 0] - near[1, 0]]
    label = compute_camera_labels(day, "front")["child"]
    assert gaps_m == pytest.approx([1, 1, 1], abs=0.02)
    assert child[0, 0] - far[1, 0] == pytest.approx(1, abs=0.12)
    assert 0.2 <= label.visible_fraction <= 0.8
    assert compute_camera_labels(night, "front")["child"] == label


def test_dooring():
    for sample in sample_combinations("dooring"):
        assert compute_center(sample, "cyclist")[1] - EGO_HALF_WIDTH_M == pytest.approx(1, abs=0.02)
        assert 0.49 < EGO_REAR_M - compute_bounds(sample, "behind")[1, 0] < 2.01
        assert compute_bounds(sample, "ahead")[1, 1] > 1.4
        assert 70 < compute_camera_labels(sample, "left")["cyclist"].off_axis_deg < 90


def test_hidden_cyclist():
    for sample in sample_combinations("hidden-cyclist"):
        rider = next(label for label in compute_view_labels(sample.views[0]) if label.actor == "cyclist")
        assert compute_center(sample, "cyclist")[0] - EGO_FRONT_M == pytest.approx(2.5, abs=0.02)
        assert -EGO_HALF_WIDTH_M - compute_bounds(sample, "van")[1, 1] == pytest.approx(1, abs=0.02)
        assert rider.class_name == "rider"
        assert 0.3 <= rider.visible_fraction <= 0.9
        assert rider.off_axis_deg > 55


def test_pulling_away():
    initial_samples = sample_combinations("pulling-away")[::2]
    offsets_m = [compute_center(sample, "child")[1] for sample in initial_samples]
    assert offsets_m == pytest.approx([-0.46, 0, 0.46], abs=0.06)
    for sample in initial_samples:
        bounds = compute_bounds(sample, "child")
        assert bounds[0, 0] - EGO_FRONT_M == pytest.approx(1.5, abs=0.15)
        assert bounds[1, 2] < 1.3


def test_turning_across_pedestrian():
    samples = sample_combinations("turning-across-pedestrian")
    radii_m = [np.hypot(*sample.scene.world_from_ego[:2, 3] - (0, 9)) for sample in samples]
    assert radii_m == pytest.approx([9, 9, 9])
    for sample in samples[1:]:
        front, left = (compute_camera_labels(sample, camera_name)["walker"] for camera_name in ("front", "left"))
        assert front.instance == left.instance
    assert compute_camera_labels(samples[-1], "front")["walker"].range_m < 3


def test_rare_poses():
    for sample in sample_combinations("rare-poses"):
        max_x, _, max_z = compute_bounds(sample, "low")[1]
        assert 0.3 < EGO_REAR_M - max_x < 3
        assert max_z < (0.55 if sample.spec.edits[1].add.pose == "lie" else 1.35)
        assert 0.3 < compute_bounds(sample, "wheeled")[0, 0] - EGO_FRONT_M < 3
        assert compute_camera_labels(sample, "front")["wheeled"].class_name in ("wheelchair", "pram")


def test_low_obstacles():
    class_names = set()
    for sample in sample_combinations("low-obstacles"):
        max_x, _, max_z = compute_bounds(sample, "obstacle")[1]
        hitch = compute_bounds(sample, "hitch")
        assert 0 < EGO_REAR_M - max_x < 2
        assert max_z < 1.1
        assert hitch[0, 0] < compute_bounds(sample, "ahead")[0, 0] < hitch[1, 0]
        class_names |= {label.class_name for label in compute_view_labels(sample.views[2]) if label.actor == "obstacle"}
    assert class_names == {"bollard", "trolley", "chain", "tow_bar"}


def test_degraded():
    samples = sample_combinations("degraded")
    clean, *degraded = ([label for view in sample.views for label in compute_view_labels(view)] for sample in samples)
    assert [sample.spec.sensor.soiling for sample in samples] == ["clean", "mud", "droplets", "glare"]
    assert all(labels == clean for labels in degraded)
    assert {label.actor for label in clean} >= {"standing", "crossing", "emerging", "passing", "cutting_in"}


@pytest.mark.parametrize("name", CORNER_CASES)
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_corner_case_has_no_failed_sample_under_other_seeds(name, seed):
    scenario = load_scenario(name, ["rig={preset: surround4, width_px: 320}"], seed=seed)
    variants = SceneVariants(scenario, 0, real=None)
    # `solve_spec` raises RunError for a sample that would fail.
    assert all(solve_spec(variants, combination).require for combination in range(len(scenario.combinations)))
