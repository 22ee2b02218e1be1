import itertools

import numpy as np
import pytest
import shapely

from scenario_gen import load_scenario
from scenario_gen.core.classes import CLASS_ID, GROUND_CLASS_IDS
from scenario_gen.core.transforms import transform_points
from scenario_gen.pipeline.sampling import sample_scene
from scenario_gen.raycast.intersector import RayIntersector
from scenario_gen.scene.mesh import Mesh
from scenario_gen.spec.schema import LAYOUTS, SceneSpec
from scenario_gen.world.layouts import build_layout
from testing.helpers import sample_first_view, write_spec

DOWN = np.float32([[0, 0, -1]])


@pytest.fixture(scope="module", params=[layout for layout in LAYOUTS if layout != "empty"])
def scenes(request, tmp_path_factory):
    """Three scenes of one layout with an added car, each at 0 s and 3 s."""
    text = f"""
        scene: {{layout: {request.param}}}
        edits: [{{add: {{class: car, asset: sedan, at: [9, -3], yaw_deg: 20}}}}]
        time_s: {{sweep: [0, 3]}}
    """
    scenario = load_scenario(write_spec(tmp_path_factory.mktemp(request.param), text))
    return [sample_scene(scenario, *key).scene for key in itertools.product(range(3), range(2))]


def build_scenery_intersector(scene, is_ground):
    scenery = Mesh.concatenate(scene_object.mesh for scene_object in scene.world)
    return RayIntersector(scenery.triangles[np.isin(scenery.class_ids, GROUND_CLASS_IDS) == is_ground])


@pytest.mark.integration
def test_layout_has_cars_and_people(scenes):
    assert {actor.actor_type for scene in scenes for actor in scene.actors} >= {"car", "person"}


@pytest.mark.integration
def test_actors_do_not_overlap(scenes):
    for scene in scenes:
        hulls = np.array([shapely.multipoints(actor.mesh.triangles[:, 0, :2]).convex_hull for actor in scene.actors])
        assert shapely.intersects(hulls[:, None], hulls).sum() == len(hulls)


@pytest.mark.integration
def test_actors_stand_on_the_ground(scenes):
    for scene in scenes:
        ground = build_scenery_intersector(scene, is_ground=True)
        for actor in scene.actors:
            origin_m = np.add(actor.position_m, (0, 0, 1))
            ground_z_m = origin_m[2] - ground.intersect_rays(origin_m, DOWN).range_m[0]
            assert actor.mesh.bounds[0, 2] == pytest.approx(ground_z_m, abs=0.01)


@pytest.mark.integration
def test_actors_do_not_intersect_scenery(scenes):
    for scene in scenes:
        scenery = build_scenery_intersector(scene, is_ground=False)
        for actor in scene.actors:
            center_m = transform_points(actor.world_from_actor, actor.bounds.mean(axis=0))
            offsets_m = actor.mesh.triangles[::20, 0] - center_m
            lengths_m = np.linalg.norm(offsets_m, axis=1)
            hits = scenery.intersect_rays(center_m, (offsets_m / lengths_m[:, None]).astype(np.float32))
            assert (hits.range_m > lengths_m).all()


def test_traffic_scales_actor_count():
    counts = [len(build_layout(SceneSpec(layout="urban", traffic=traffic), 0).actors) for traffic in (0, 0.4, 2)]
    assert counts[0] == 0
    assert 0 < counts[1] < counts[2] / 1.5


def test_garage_has_no_sky(load_test_scenario):
    view = sample_first_view(load_test_scenario("scene: {layout: garage, traffic: 0}"))
    assert CLASS_ID["sky"] not in view.render_semantic_pass()


def test_junction_m_positions_the_cross_street(load_test_scenario):
    scenario = load_test_scenario("scene: {layout: intersection, junction_m: 30, traffic: 0}")
    scene = sample_first_view(scenario).accelerated_scene
    origins_m = np.array([(30, 25, 1), (30, -25, 1), (0, 25, 0.5)])
    class_ids = scene.face_classes[scene.intersector.intersect_faces(origins_m, DOWN.repeat(3, axis=0))]
    assert (class_ids == CLASS_ID["road"]).tolist() == [True, True, False]
