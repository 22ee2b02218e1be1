"""Procedural textures, which are generated on first use."""

# A texture's id is its family's id plus its variant. Scene files store the ids, so they must never change.
IDS_PER_FAMILY = 256
NOISE, VEHICLE, WHEEL, CARGO, FACADE, SHOP, SIGN, LANE, HEAD, CLOTH = (
    IDS_PER_FAMILY * family_index for family_index in range(1, 11)
)
