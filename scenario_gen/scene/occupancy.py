"""Converts a scene to semantic occupancy grids."""

from dataclasses import dataclass

import numpy as np

from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.scene import Scene
from scenario_gen.scene.voxelization import voxelize_mesh
from scenario_gen.scene.voxels import VoxelGrid

WORLD_VOXEL_M = 0.2
_EGO_RELATIVE_BOUNDS_M = np.array([[-56.0, -56.0, -6.0], [56.0, 56.0, 24.0]])
_MAX_ACTOR_RESOLUTION = 96  # voxels along an actor's longest axis
_MIN_ACTOR_VOXEL_M = 0.02


@dataclass(frozen=True)
class Occupancy:
    """Grids in the world frame. Where they overlap, a later one takes precedence."""

    world_grids: tuple[VoxelGrid, ...]
    actor_grids: tuple[VoxelGrid, ...]


def build_occupancy(scene: Scene) -> Occupancy:
    """Voxelizes the scenery around the ego and every actor of `scene`. Scenery that came from a grid keeps it."""
    world_grids = []
    meshes = [scene_object.mesh for scene_object in scene.world if scene_object.voxels is None]
    if meshes:
        clip_bounds = _EGO_RELATIVE_BOUNDS_M + scene.world_from_ego[:3, 3]
        world_grids.append(voxelize_mesh(Mesh.concatenate(meshes), WORLD_VOXEL_M, clip_bounds))
    world_grids += [scene_object.voxels for scene_object in scene.world if scene_object.voxels]
    actor_grids = []
    for actor in scene.actors:
        # In the world's grid a child would be one voxel wide, so each actor has a finer grid.
        voxel_m = max(float(np.ptp(actor.bounds, axis=0).max()) / _MAX_ACTOR_RESOLUTION, _MIN_ACTOR_VOXEL_M)
        for component in actor.components:
            actor_grids.append(voxelize_mesh(component.mesh, voxel_m).transform(actor.world_from_actor))
    return Occupancy(tuple(world_grids), tuple(actor_grids))
