"""Bakes scenario_gen/bundled/bodies.npz from Anny (Apache-2.0), whose MakeHuman data is CC0.

pip install anny && python tools/bake_bodies.py
"""

import itertools
from pathlib import Path

import anny
import numpy as np

# Anny's bone at which each bone of scenario_gen/assets/body_poses.py starts, in the same order.
LIMB_BONE_NAMES = ("upperleg01", "lowerleg01", "foot", "upperarm01", "lowerarm01", "wrist")
BONE_NAMES = ("root", "spine03", "neck02", *(f"{name}.{suffix}" for suffix in "LR" for name in LIMB_BONE_NAMES))
AGE_PARAMETER_BY_YEARS = {2: 0.08, 5: 0.18, 9: 0.28, 14: 0.42, 25: 0.67, 50: 0.82, 80: 1.0}
BUILDS = [{"weight": 0.25, "muscle": 0.5}, {"weight": 0.55, "muscle": 0.65}, {"weight": 1.0, "muscle": 0.2}]


def merge_skinning_weights(model, kept_bones):
    """Returns (V, B) weights, in which each of `kept_bones` also has the weights of its removed descendants."""

    def find_kept_ancestor(bone):
        while bone not in kept_bones:
            bone = int(model.bone_parents[bone])
        return kept_bones.index(bone)

    merged_indices = np.array([find_kept_ancestor(bone) for bone in range(model.bone_count)])
    is_assigned = merged_indices[model.vertex_bone_indices.numpy()][..., None] == np.arange(len(kept_bones))
    return (is_assigned * model.vertex_bone_weights.numpy()[..., None]).sum(axis=1)


def convert_axes(points):
    """Rotates (N, 3) `points` from Anny's frame, which faces -y, to one that faces +x."""
    return points.numpy()[:, [1, 0, 2]] * (-1, 1, 1)


def bake_bodies(output_path):
    model = anny.Anny(topology="notoes_collapse10pc", skinning_method="lbs")
    kept_bones = [model.bone_labels.index(name) for name in BONE_NAMES]
    phenotypes = list(itertools.product(AGE_PARAMETER_BY_YEARS, (False, True), BUILDS))
    template_vertices = []
    template_joints = []
    for age_years, is_female, build in phenotypes:
        body = model(phenotype_kwargs={"age": AGE_PARAMETER_BY_YEARS[age_years], "gender": float(is_female), **build})
        vertices = convert_axes(body["rest_vertices"][0])
        joints = convert_axes(body["rest_bone_heads"][0])[kept_bones]
        origin = (0, 0, vertices[:, 2].min())
        height = np.ptp(vertices[:, 2])
        template_vertices.append((vertices - origin) / height)
        template_joints.append((joints - origin) / height)
    np.savez_compressed(
        output_path,
        vertices=np.array(template_vertices, np.float16),
        joints=np.array(template_joints, np.float32),
        faces=model.faces.numpy().astype(np.int16),
        weights=merge_skinning_weights(model, kept_bones).astype(np.float16),
        years=[age_years for age_years, _, _ in phenotypes],
        female=[is_female for _, is_female, _ in phenotypes],
    )


if __name__ == "__main__":
    bake_bodies(Path(__file__).parents[1] / "scenario_gen/bundled/bodies.npz")
