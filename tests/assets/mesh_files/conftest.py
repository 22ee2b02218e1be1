import pytest

from scenario_gen.assets.mesh_files import baking


@pytest.fixture(autouse=True)
def reduce_baked_face_count(monkeypatch):
    """The textures of these tests have a few texels, so that a coarse subdivision resolves them."""
    monkeypatch.setattr(baking, "_TARGET_FACE_COUNT", 2000)
