"""The Embree bindings, against embreex's own classes."""

import numpy as np
import pytest
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene

from scenario_gen.raycast.intersector import RayIntersector

RNG = np.random.default_rng(0)
TRIANGLES = (RNG.uniform(-10, 10, (3000, 1, 3)) + RNG.normal(0, 0.5, (3000, 3, 3))).astype(np.float32)
ORIGINS_M, RAYS = RNG.normal(0, 4, (2, 5003, 3)).astype(np.float32)
RAYS /= np.linalg.norm(RAYS, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def expected_hits():
    scene = EmbreeScene(robust=True)
    TriangleMesh(scene, TRIANGLES)
    hits = scene.run(ORIGINS_M, RAYS, output=1)
    assert 0.3 < (hits["primID"] >= 0).mean() < 0.95
    return hits


def test_face_indices_match_embreex(expected_hits):
    assert np.array_equal(RayIntersector(TRIANGLES).intersect_faces(ORIGINS_M, RAYS), expected_hits["primID"])


@pytest.mark.parametrize(("field", "embreex_key"), [("range_m", "tfar"), ("u", "u"), ("v", "v")])
def test_hit_values_match_embreex(expected_hits, field, embreex_key):
    values = getattr(RayIntersector(TRIANGLES).intersect_rays(ORIGINS_M, RAYS), field)
    is_hit = expected_hits["primID"] >= 0
    assert values[is_hit] == pytest.approx(expected_hits[embreex_key][is_hit], abs=1e-3)


def test_miss_has_infinite_range(expected_hits):
    hits = RayIntersector(TRIANGLES).intersect_rays(ORIGINS_M, RAYS)
    assert np.isposinf(hits.range_m[expected_hits["primID"] < 0]).all()


def test_occlusion_matches_embreex(expected_hits):
    max_distances_m = np.linspace(0.1, 9, len(RAYS), dtype=np.float32)
    expected = (expected_hits["primID"] >= 0) & (expected_hits["tfar"] < max_distances_m)
    assert np.array_equal(RayIntersector(TRIANGLES).is_occluded(ORIGINS_M, RAYS, max_distances_m), expected)


def test_non_finite_ray_misses_without_affecting_its_packet(expected_hits):
    rays = RAYS.copy()
    rays[::5] = np.nan
    origins_m = ORIGINS_M.copy()
    origins_m[1::7] = np.inf
    expected = np.where(np.isfinite(rays + origins_m).all(axis=1), expected_hits["primID"], -1)
    assert np.array_equal(RayIntersector(TRIANGLES).intersect_faces(origins_m, rays), expected)


def test_empty_mesh_has_no_hits():
    assert (RayIntersector(TRIANGLES[:0]).intersect_faces(ORIGINS_M, RAYS) == -1).all()


def test_empty_ray_batch_is_accepted():
    assert RayIntersector(TRIANGLES).intersect_faces((0, 0, 0), RAYS[:0]).shape == (0,)
