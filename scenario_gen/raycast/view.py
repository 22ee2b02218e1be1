"""The primary rays of one camera in a scene, and its range, semantic and instance passes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from scenario_gen.cameras.pixel_rays import PixelRays, get_pixel_rays, get_ray_mask
from scenario_gen.cameras.rig import Camera
from scenario_gen.core.classes import CLASS_ID
from scenario_gen.raycast.intersector import RayHits, RayIntersector
from scenario_gen.raycast.range_map import RangeMap
from scenario_gen.scene.mesh import Mesh
from scenario_gen.scene.scene import Actor, Scene

# Face 0 is assigned to the pixels in a camera's ego mask. It is far underground, so that no ray hits it.
_EGO_MASK_FACE = Mesh.from_triangles(np.eye(3)[None] - (0, 0, 1e4), 0.01, class_id=CLASS_ID["ego"])
_EGO_MASK_RANGE_M = 0.05


class AcceleratedScene:
    """The joined mesh of `scene` and its acceleration structure, shared by all cameras."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        unlabeled_meshes = [_EGO_MASK_FACE, *(scene_object.mesh for scene_object in scene.world)]
        if scene.ego_mesh:
            unlabeled_meshes.append(scene.ego_mesh.transform(scene.world_from_ego))
        self.mesh = Mesh.concatenate([*unlabeled_meshes, *(actor.mesh for actor in scene.actors)])
        self.intersector = RayIntersector(self.mesh.triangles)
        # Both arrays end with an entry for face index -1, a miss.
        self.face_classes = np.append(self.mesh.class_ids, np.uint8(CLASS_ID["sky"]))
        unlabeled_ids = np.zeros(sum(map(len, unlabeled_meshes)))
        actor_ids = [actor.compute_face_instance_ids() for actor in scene.actors]
        self.face_instances = np.concatenate([unlabeled_ids, *actor_ids, [0]]).astype(np.uint16)
        self._actor_intersectors: dict[Actor, RayIntersector] = {}

    def get_actor_intersector(self, actor: Actor) -> RayIntersector:
        """Returns a cached intersector that contains only `actor`."""
        if actor not in self._actor_intersectors:
            self._actor_intersectors[actor] = RayIntersector(actor.mesh.triangles)
        return self._actor_intersectors[actor]


@dataclass(frozen=True, eq=False)
class View:
    """One camera in a scene. Per-ray arrays follow the order of `ray_grid`, and rays are cast on first use."""

    accelerated_scene: AcceleratedScene
    camera: Camera
    occluders: RangeMap | None = None  # a point cloud of real scenery; a ray that it occludes is a miss

    @cached_property
    def ray_grid(self) -> PixelRays:
        return get_pixel_rays(self.camera.lens)

    @cached_property
    def world_from_camera(self) -> np.ndarray:
        return self.accelerated_scene.scene.world_from_ego @ self.camera.ego_from_camera

    @property
    def origin_m(self) -> np.ndarray:
        return self.world_from_camera[:3, 3]

    @cached_property
    def rays(self) -> np.ndarray:
        """The (N, 3) float32 unit primary rays in the world frame."""
        return self.ray_grid.rays @ self.world_from_camera[:3, :3].T.astype(np.float32)

    @cached_property
    def hits(self) -> RayHits:
        return self.cast_rays(slice(None))

    def cast_rays(self, selection: np.ndarray | slice) -> RayHits:
        """Returns the hits of the primary rays in `selection`, an index array or a slice."""
        rays = self.rays[selection]
        hits = self.accelerated_scene.intersector.intersect_rays(self.origin_m, rays)
        if self.occluders:
            hits.face_indices[self.occluders.is_occluded(rays, hits.range_m)] = -1
        if self.camera.ego_mask:
            is_masked = get_ray_mask(self.camera.lens, self.camera.ego_mask)[selection]
            hits.face_indices[is_masked] = 0
            hits.range_m[is_masked] = _EGO_MASK_RANGE_M
            hits.u[is_masked] = 0
            hits.v[is_masked] = 0
        return hits

    @cached_property
    def instance_ids(self) -> np.ndarray:
        return self.accelerated_scene.face_instances[self.hits.face_indices]

    def render_range_pass(self) -> np.ndarray:
        """Returns the (H, W) float32 ranges in meters: inf for the sky, NaN where the lens has no ray."""
        return self.ray_grid.to_image(self.hits.range_m, np.nan)

    def render_semantic_pass(self) -> np.ndarray:
        """Returns the (H, W) uint8 class ids."""
        return self.ray_grid.to_image(self.accelerated_scene.face_classes[self.hits.face_indices], CLASS_ID["no_ray"])

    def render_instance_pass(self) -> np.ndarray:
        """Returns the (H, W) uint16 instance ids, 0 where there is no object."""
        return self.ray_grid.to_image(self.instance_ids)
