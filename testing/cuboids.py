"""Scenes of cuboids, whose labels have closed-form references."""


def make_cuboid_edit_yaml(name, position_m, size_m=(4, 2, 1.5), yaw_deg=0):
    """Returns an item of `edits` that adds a cuboid of the class `car`."""
    keys = f"name: {name}, size_m: {list(size_m)}, at: {list(position_m)}, yaw_deg: {yaw_deg}"
    return f"  - add: {{class: car, asset: box, {keys}}}\n"
