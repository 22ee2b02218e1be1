"""Clothed and posed people. Each faces +x."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from scipy import sparse

from scenario_gen.assets import textures
from scenario_gen.assets.body_poses import (
    ARM,
    CHEST,
    FOOT,
    FOREARM,
    HAND,
    HEAD,
    HIPS,
    RIGHT_BONE_OFFSET,
    SHIN,
    THIGH,
    BodyPose,
    apply_body_pose,
    load_body_templates,
    sample_body_pose,
)
from scenario_gen.assets.primitives import build_box, build_ellipsoid, loft_rings
from scenario_gen.assets.textures.canvas import sample_saturated_color
from scenario_gen.assets.textures.people import CLOTH_VARIANT_COUNT, HEAD_VARIANT_COUNT, SOLID_CLOTH_COUNT
from scenario_gen.scene.mesh import Material, Mesh
from scenario_gen.scene.normals import compute_smooth_normals

_GROUND_CONTACT_SOFTNESS_M = 0.01
_GROWTH_AGES_YEARS = (1, 2, 5, 9, 14, 18)
_GROWTH_HEIGHTS_M = (0.76, 0.87, 1.1, 1.34, 1.6, 1.7)
_FIRST_BEARDLESS_HEAD_VARIANT = 2
_LIGHTEST_SKIN_COLOR = np.array([0.62, 0.39, 0.29])
_DARKEST_SKIN_COLOR = np.array([0.09, 0.045, 0.028])
_HAIR_COLORS = np.array([(0.01, 0.009, 0.008)] * 3 + [(0.05, 0.025, 0.012), (0.1, 0.045, 0.02), (0.35, 0.23, 0.09)])
_TROUSER_COLORS = np.array(
    [
        (0.025, 0.045, 0.11),
        (0.08, 0.13, 0.23),
        (0.012, 0.012, 0.015),
        (0.02, 0.02, 0.025),
        (0.08, 0.08, 0.09),
        (0.3, 0.24, 0.15),
    ]
)
_NEUTRAL_TOP_COLORS = np.array(
    [
        (0.015, 0.015, 0.018),
        (0.02, 0.03, 0.07),
        (0.07, 0.07, 0.075),
        (0.7, 0.7, 0.68),
        (0.25, 0.25, 0.27),
        (0.06, 0.06, 0.03),
        (0.25, 0.17, 0.1),
    ]
)


@dataclass(frozen=True)
class BodyShape:
    """A body template, and the standing height to which it is scaled."""

    template_index: int
    height_m: float
    age_years: float

    @classmethod
    def sample(
        cls, rng: np.random.Generator, height_m: float | None = None, age_years: float | None = None
    ) -> "BodyShape":
        """Samples a shape. A missing `height_m` or `age_years` follows from the other; with neither it is an adult."""
        is_female = rng.random() < 0.5
        build_index = rng.integers(3)
        adult_age_years = rng.uniform(17, 80)
        height_factor = rng.normal(1, 0.035)
        if age_years is None:
            if height_m and height_m < 1.5:
                age_years = float(np.interp(height_m, _GROWTH_HEIGHTS_M, _GROWTH_AGES_YEARS))
            else:
                age_years = adult_age_years
        mean_height_m = np.interp(age_years, _GROWTH_AGES_YEARS, _GROWTH_HEIGHTS_M)
        if age_years > 15:
            mean_height_m += -0.06 if is_female else 0.06
        templates = load_body_templates()
        # The three builds of an age and a sex are consecutive, and argmin finds the first.
        distances = np.abs(np.log(templates["years"] / age_years)) + 9 * (templates["female"] != is_female)
        return cls(int(distances.argmin() + build_index), height_m or float(mean_height_m * height_factor), age_years)

    @property
    def is_female(self) -> bool:
        return bool(load_body_templates()["female"][self.template_index])

    @property
    def joints(self) -> np.ndarray:
        """The template's (B, 3) joint positions, for a height of 1."""
        return load_body_templates()["joints"][self.template_index]


@dataclass(frozen=True)
class _Outfit:
    """The colors, garments and accessories of one person."""

    skin_color: np.ndarray
    hair_color: np.ndarray
    top_color: np.ndarray
    trouser_color: np.ndarray
    has_jacket: bool
    has_long_sleeves: bool
    has_shorts: bool
    has_hat: bool
    has_backpack: bool
    has_bag: bool
    has_long_hem: bool

    @classmethod
    def sample(cls, rng: np.random.Generator, age_years: float) -> "_Outfit":
        skin_color = _LIGHTEST_SKIN_COLOR + (_DARKEST_SKIN_COLOR - _LIGHTEST_SKIN_COLOR) * rng.random() ** 1.3
        hair_color = np.full(3, rng.uniform(0.15, 0.5)) if age_years > 62 else rng.choice(_HAIR_COLORS)
        if rng.random() < 0.6:
            top_color = rng.choice(_NEUTRAL_TOP_COLORS) * rng.uniform(0.7, 1.2)
        else:
            top_color = sample_saturated_color(rng)
        return cls(
            skin_color=skin_color,
            hair_color=hair_color,
            top_color=top_color,
            trouser_color=rng.choice(_TROUSER_COLORS) * rng.uniform(0.7, 1.3),
            has_jacket=rng.random() < 0.5,
            has_long_sleeves=rng.random() < 0.4,
            has_shorts=rng.random() < 0.12,
            has_hat=rng.random() < 0.2,
            has_backpack=rng.random() < 0.22,
            has_bag=rng.random() < 0.2,
            has_long_hem=rng.random() < 0.25,
        )

    def list_covered_bones(self) -> list[int]:
        bones = [HIPS, CHEST, ARM, THIGH, FOOT]
        if self.has_jacket or self.has_long_sleeves:
            bones.append(FOREARM)
        if self.has_jacket or not self.has_shorts:
            bones.append(SHIN)
        return bones


@dataclass(frozen=True)
class _Accessory:
    """A rigid shape that follows `bone`. Its (F, 3, 3) `triangles` are in the rest pose, for a height of 1."""

    triangles: np.ndarray
    bone: int
    color: np.ndarray
    material: Material = Material.CLOTH


@cache
def _get_dominant_bones() -> tuple[np.ndarray, np.ndarray]:
    """Returns the bone of greatest weight for each vertex and each face. Right limbs count as left limbs."""
    templates = load_body_templates()
    weights = templates["weights"][:, : HAND + 1].copy()
    weights[:, THIGH:] += templates["weights"][:, THIGH + RIGHT_BONE_OFFSET :]
    return weights.argmax(axis=1), weights[templates["faces"]].sum(axis=1).argmax(axis=1)


@cache
def _get_neighbor_mean_matrix() -> sparse.csr_array:
    """Returns the (V, V) matrix that averages the neighbors of each vertex."""
    faces = load_body_templates()["faces"]
    adjacency = sparse.csr_array((np.ones(faces.size), (faces.ravel(), faces[:, [1, 2, 0]].ravel())))
    return sparse.csr_array(adjacency / adjacency.sum(axis=1)[:, None])


@cache
def _get_rest_surface(template_index: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns a template's vertices, a smoothed copy that clothing follows, and that copy's unit normals."""
    templates = load_body_templates()
    vertices = templates["vertices"][template_index]
    smoothed_vertices = (vertices + _get_neighbor_mean_matrix() @ vertices) / 2
    triangles = smoothed_vertices[templates["faces"]]
    face_normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    normals = np.zeros_like(vertices)
    np.add.at(normals, templates["faces"], face_normals[:, None])
    return vertices, smoothed_vertices, normals / np.linalg.norm(normals, axis=1, keepdims=True)


@cache
def _get_head_bounds(template_index: int) -> tuple[np.ndarray, np.ndarray]:
    vertex_bones, _ = _get_dominant_bones()
    head_vertices = load_body_templates()["vertices"][template_index][vertex_bones == HEAD]
    return head_vertices.min(axis=0), head_vertices.max(axis=0)


def build_posed_body(rng: np.random.Generator, shape: BodyShape, pose: BodyPose, has_helmet: bool = False) -> Mesh:
    """Builds a person of `shape` in `pose`, with random clothes and accessories."""
    faces = load_body_templates()["faces"]
    _, face_bones = _get_dominant_bones()
    bare_vertices, _, _ = _get_rest_surface(shape.template_index)
    head_min, head_max = _get_head_bounds(shape.template_index)
    head_forward, _, head_up = ((bare_vertices - head_min) / (head_max - head_min)).T
    outfit = _Outfit.sample(rng, shape.age_years)
    rest_vertices, is_scalp = _add_clothing_and_hair(rng, shape, outfit, head_forward, head_up)
    rest_triangles = rest_vertices[faces]

    hip_z = shape.joints[HIPS, 2]
    is_above_waist = np.isin(face_bones, (CHEST, ARM, FOREARM))
    is_above_waist |= (face_bones == HIPS) & (rest_triangles[..., 2].mean(axis=1) > hip_z - 0.01)
    is_clothed = np.isin(face_bones, outfit.list_covered_bones())
    is_top = is_clothed & is_above_waist
    is_hair = is_scalp[faces].sum(axis=1) > 1
    is_facial = (face_bones == HEAD) & ~is_hair & (head_forward[faces].mean(axis=1) > 0.6)
    shoe_color = np.full(3, rng.choice([0.015, 0.03, 0.6]))
    colors = np.select(
        [mask[:, None] for mask in (is_hair, face_bones == FOOT, is_top, is_clothed)],
        [outfit.hair_color, shoe_color, outfit.top_color, outfit.trouser_color],
        default=outfit.skin_color,
    )

    top_texture_id = textures.CLOTH + rng.integers(CLOTH_VARIANT_COUNT)
    solid_texture_id = textures.CLOTH + rng.integers(SOLID_CLOTH_COUNT)
    first_head_variant = _FIRST_BEARDLESS_HEAD_VARIANT if shape.is_female or shape.age_years < 18 else 0
    head_texture_id = textures.HEAD + rng.integers(first_head_variant, HEAD_VARIANT_COUNT)
    texture_ids = np.select(
        [is_facial, is_top, is_clothed | is_hair], [head_texture_id, top_texture_id, solid_texture_id]
    )
    uvs = (rest_triangles[..., 1:] - (-0.17, hip_z - 0.03)) / (0.34, 0.36)
    uvs[is_facial] = ((rest_triangles[is_facial] - head_min) / (head_max - head_min))[..., 1:]

    vertices, bone_transforms = apply_body_pose(rest_vertices * shape.height_m, shape.joints * shape.height_m, pose)
    body = Mesh.from_triangles(vertices[faces], colors, Material.CLOTH, uvs=uvs)
    meshes = [replace(body, texture_ids=texture_ids.astype(np.uint16))]
    for accessory in _sample_accessories(rng, shape, pose, outfit, has_helmet):
        transform = bone_transforms[accessory.bone]
        triangles = accessory.triangles * shape.height_m @ transform[:, :3].T + transform[:, 3]
        texture_id = solid_texture_id if accessory.material == Material.CLOTH else 0
        uvs = accessory.triangles[..., 1:] * 3
        meshes.append(
            Mesh.from_triangles(triangles, accessory.color, accessory.material, texture_id=texture_id, uvs=uvs)
        )
    return compute_smooth_normals(Mesh.concatenate(meshes), crease_deg=75)


def _add_clothing_and_hair(
    rng: np.random.Generator, shape: BodyShape, outfit: _Outfit, head_forward: np.ndarray, head_up: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the (V, 3) rest vertices, offset by the thickness of clothes and hair, and the (V,) mask of the scalp.

    `head_forward` and `head_up` are the x and z of each vertex, normalized to the bounds of the head.
    """
    vertex_bones, _ = _get_dominant_bones()
    bare_vertices, smoothed_vertices, normals = _get_rest_surface(shape.template_index)
    thickness_by_bone = np.zeros(HAND + 1)
    thickness_by_bone[[HIPS, CHEST, ARM, FOREARM]] = rng.uniform(0.013, 0.021) if outfit.has_jacket else 0.008
    thickness_by_bone[[THIGH, SHIN, FOOT]] = (0.009, rng.uniform(0.008, 0.016), 0.008)
    is_covered = np.isin(vertex_bones, outfit.list_covered_bones())
    clothed_vertices = smoothed_vertices + normals * thickness_by_bone[vertex_bones, None]
    vertices = np.where(is_covered[:, None], clothed_vertices, bare_vertices)
    hairline = np.interp(head_forward, (0.25, 0.5, 0.8), (0.2, 0.55, 0.78))
    is_scalp = (vertex_bones == HEAD) & (head_up > hairline)
    vertices[is_scalp] += normals[is_scalp] * rng.uniform(0.004, 0.009)
    return vertices, is_scalp


def _sample_accessories(
    rng: np.random.Generator, shape: BodyShape, pose: BodyPose, outfit: _Outfit, has_helmet: bool
) -> list[_Accessory]:
    head_min, head_max = _get_head_bounds(shape.template_index)
    head_center = (head_min + head_max) / 2
    head_size = head_max - head_min
    color = sample_saturated_color(rng) * rng.choice([0.1, 0.8])
    accessories = []
    if outfit.has_hat or has_helmet:
        radii = head_size * (0.56, 0.6, 0.33) * (1.12 if has_helmet else 1)
        headwear = build_ellipsoid(head_center + head_size * (-0.06, 0, 0.27), radii)
        accessories.append(_Accessory(headwear, HEAD, color, Material.PAINT if has_helmet else Material.CLOTH))
    if shape.is_female and rng.random() < 0.8:
        radii = head_size * (0.36, 0.58, rng.uniform(0.5, 0.75))
        long_hair = build_ellipsoid(head_center - head_size * (0.22, 0, 0.1), radii)
        accessories.append(_Accessory(long_hair, HEAD, outfit.hair_color))
    is_riding = pose.hip_position_m is not None
    is_lying = pose.lean_deg == 0
    if is_riding or is_lying:
        return accessories
    if outfit.has_backpack:
        backpack = build_ellipsoid(shape.joints[CHEST] + (-0.075, 0, 0.08), (0.06, 0.085, 0.12))
        accessories.append(_Accessory(backpack, CHEST, color))
    has_straight_legs = pose.ankle_targets[:, 2].max() < -0.9
    if has_straight_legs and outfit.has_bag:
        bag = build_box((-0.08, 0.115, -0.12), (0.08, 0.16, 0.01)) + shape.joints[HIPS]
        accessories.append(_Accessory(bag, HIPS, color))
    if has_straight_legs and outfit.has_long_hem and (outfit.has_jacket or shape.is_female):
        hem = _build_hem(shape, length=rng.uniform(0.1, 0.24))
        accessories.append(_Accessory(hem, HIPS, outfit.top_color if outfit.has_jacket else color))
    return accessories


def _build_hem(shape: BodyShape, length: float) -> np.ndarray:
    """Builds a skirt or the lower part of a coat. `length` is a fraction of the person's height."""
    vertex_bones, _ = _get_dominant_bones()
    _, smoothed_vertices, _ = _get_rest_surface(shape.template_index)
    radii = np.ptp(smoothed_vertices[vertex_bones == HIPS], axis=0) / 2 + 0.018
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) * radii
    rings = [ring * 0.85 + (0, 0, 0.07), ring * 1.05, ring * (1.2 + 2 * length, 1.2, 0) - (0, 0, length)]
    return loft_rings(np.array(rings)) + shape.joints[HIPS] + (0.01, 0, 0)


def build_person(rng: np.random.Generator, shape: BodyShape, pose_name: str) -> Mesh:
    """Builds a person of `shape` in a variation of `pose_name`, resting on z = 0."""
    pose = sample_body_pose(pose_name, rng)
    if shape.age_years > 70 and pose_name in ("stand", "walk"):
        pose = replace(pose, lean_deg=rng.uniform(6, 16))
    mesh = build_posed_body(rng, shape, pose)
    if pose_name == "lie":
        sign = rng.choice([-1.0, 1.0])  # supine or prone
        mesh = mesh.transform(np.array([[0, 0, 1, 0], [0, sign, 0, 0], [-sign, 0, 0, 0], [0, 0, 0, 1]]))
        # The torso rests on the ground. A softplus flattens the hands and toes that would be below it.
        x, y, z = np.moveaxis(mesh.triangles / shape.height_m, 2, 0)
        is_torso = (abs(x - 0.65) < 0.15) & (abs(y) < 0.07)
        heights_m = (z - z[is_torso].min()) * shape.height_m
        softplus = np.logaddexp(0, heights_m / _GROUND_CONTACT_SOFTNESS_M) * _GROUND_CONTACT_SOFTNESS_M
        mesh.triangles[..., 2] = softplus + 0.02 * heights_m
    return mesh.translate((0, 0, -mesh.bounds[0, 2]))
