import io

import numpy as np
import pytest

from scenario_gen.assets.default_meshes import build_cuboid
from scenario_gen.core.transforms import make_pose
from scenario_gen.scene.lights import create_light
from scenario_gen.scene.scene import Scene, SceneObject
from scenario_gen.scene.storage import deserialize_scene, serialize_scene


@pytest.fixture
def mesh():
    return build_cuboid("pole", (0, 0, 0), (1, 1, 1)).with_lights(
        create_light((1, 2, 3), direction=(2, 0, 0), intensity=(4, 5, 6), spot_exponent=7),
        create_light((9, 9, 9), direction=(0, 0, -1), intensity=(1, 1, 1)),
    )


def test_transform_moves_lights(mesh):
    lights = mesh.transform(make_pose((10, 0, 0), 90)).lights
    assert lights.position_m[0] == pytest.approx((8, 1, 3))
    assert lights.direction[0] == pytest.approx((0, 1, 0), abs=1e-6)


def test_subtract_box_removes_lights_inside_it(mesh):
    assert mesh.subtract_box(np.full(3, 8), np.full(3, 10)).lights.position_m.tolist() == [[1, 2, 3]]


def test_emission_mode_zero_removes_lights(mesh):
    assert mesh.with_emission_mode(0).lights.light_count == 0


def test_scene_file_stores_lights_as_rows_of_ten(mesh):
    arrays = np.load(io.BytesIO(serialize_scene(Scene((SceneObject(mesh),)))))
    assert arrays["lights"][0].tolist() == [1, 2, 3, 1, 0, 0, 4, 5, 6, 7]


def test_stored_lights_return_to_their_object(mesh):
    scene = Scene((SceneObject(mesh.with_emission_mode(0)), SceneObject(mesh)))
    unlit, lit = deserialize_scene(serialize_scene(scene), "scene.npz").world
    assert unlit.mesh.lights.light_count == 0
    np.testing.assert_equal(lit.mesh.lights, mesh.lights)
