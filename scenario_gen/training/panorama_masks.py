"""Random visibility masks for training panoramas: a cube face, a tangent view or a rig, with perturbed edges."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from scenario_gen.core.transforms import make_camera_pose
from scenario_gen.models.dream360.vqgan import compute_spherical_angles

_MAX_VIEW_COUNT = 6
_CUBE_FACE_ANGLES_DEG = ((0, 0), (90, 0), (180, 0), (270, 0), (0, 90), (0, -90))  # yaw and pitch


def sample_view_parameters(rng: np.random.Generator) -> np.ndarray:
    """Returns (`_MAX_VIEW_COUNT`, 14) float32 parameters of a random rig, whose views repeat to fill the rows.

    The columns are the rotation matrix (9), the horizontal, vertical and cone half angles in radians (3), the minimum
    z of a visible ray, and the amplitude of the edge noise.
    """
    rig_type = rng.choice(["face", "tangent", "fisheyes", "pinholes"], p=[0.12, 0.38, 0.35, 0.15])
    yaw_deg = rng.uniform(0, 360)
    half_width_deg = rng.uniform(25, 60)
    min_ray_z = -1.1
    view_angles_deg: list[tuple[float, float]]
    if rig_type == "face":
        view_angles_deg = [_CUBE_FACE_ANGLES_DEG[rng.integers(6)]]
        half_angles_deg = (45.0, 45.0, 90.0)
    elif rig_type == "tangent":
        view_angles_deg = [(yaw_deg, rng.uniform(-90, 90) if rng.random() < 0.25 else rng.normal(0, 10))]
        half_height_deg = np.degrees(np.arctan(np.tan(np.radians(half_width_deg)) * rng.uniform(0.35, 1.1)))
        half_angles_deg = (half_width_deg, half_height_deg, 90)
    elif rig_type == "fisheyes":
        view_count = rng.choice([1, 2, 2, 4, 4])
        pitch_deg = rng.uniform(0, 40)
        if view_count == 2:
            pitch_deg = 0.0
        view_angles_deg = [(yaw_deg + 360 * index / view_count, pitch_deg) for index in range(view_count)]
        half_angles_deg = (180, rng.choice([180, rng.uniform(65, 80)]), rng.uniform(78, 97))
        min_ray_z = -rng.uniform(0.3, 0.9)
    else:
        view_angles_deg = [(yaw_deg + 60 * index, 0) for index in range(rng.choice([3, 6, 6]))]
        half_angles_deg = (33, rng.uniform(17, 30), 90)
    edge_noise = rng.choice([0, rng.uniform(0, 0.15)])
    rows = []
    for index in range(_MAX_VIEW_COUNT):
        rotation = make_camera_pose((0, 0, 0), *view_angles_deg[index % len(view_angles_deg)])[:3, :3]
        rows.append([*rotation.ravel(), *np.radians(half_angles_deg), min_ray_z, edge_noise])
    return np.array(rows, np.float32)


def compute_panorama_rays(height_px: int) -> Tensor:
    """Returns the (3, H, 2H) unit rays of a panorama with H = `height_px`, in the ego frame."""
    polar, longitude = compute_spherical_angles(height_px)
    xyz = np.broadcast_arrays(np.sin(polar) * np.cos(longitude), -np.sin(polar) * np.sin(longitude), np.cos(polar))
    return torch.tensor(np.stack(xyz), dtype=torch.float32)


def compute_visibility_mask(views: Tensor, rays: Tensor) -> Tensor:
    """Returns a (B, 1, H, 2H) mask that is 1 where one of the (B, V, 14) `views` covers the (3, H, 2H) `rays`."""
    with torch.autocast(rays.device.type, enabled=False):
        coarse_noise = torch.randn(len(views), 3, 8, 16, device=rays.device)
        noise = functional.interpolate(coarse_noise, rays.shape[1:], mode="bilinear")
        rays = functional.normalize(rays + views[:, 0, 13].view(-1, 1, 1, 1) * noise, dim=1)
        x, y, z = torch.einsum("bvij,bihw->jbvhw", views[..., :9].unflatten(-1, (3, 3)), rays)
    half_width, half_height, half_cone, min_ray_z = views[..., 9:13].movedim(-1, 0)[..., None, None]
    # A fisheye's vertical limit is an elevation angle, and a pinhole's is a distance on its image plane.
    depth = torch.where(half_width > 2, torch.hypot(x, z), z)
    is_inside = (torch.atan2(x.abs(), z) <= half_width) & (torch.atan2(y.abs(), depth) <= half_height)
    return (is_inside & (z >= half_cone.cos()) & (rays[:, 2:] > min_ray_z)).any(dim=1, keepdim=True).float()
