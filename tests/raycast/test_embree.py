import pytest

from scenario_gen.raycast.embree import find_embree_library

# The extension module, the Embree library and the other bundled libraries of each embreex 4.4.0.post1 wheel.
WHEEL_FILES = {
    "windows": [
        "embreex/rtcore_scene.cp312-win_amd64.pyd",
        "embreex.libs/embree4.dll",
        "embreex.libs/msvcp140-a4c2229bdc2a2a630acdc095b4d86008.dll",
        "embreex.libs/tbb12.dll",
    ],
    "macos": [
        "embreex/rtcore_scene.cpython-312-darwin.so",
        "embreex/.dylibs/libembree4.4.dylib",
        "embreex/.dylibs/libtbb.12.11.dylib",
    ],
    "linux": [
        "embreex/rtcore_scene.cpython-312-x86_64-linux-gnu.so",
        "embreex.libs/libembree4-4aef3270.so.4",
        "embreex.libs/libtbb-dcf63f8c.so.12",
    ],
}


@pytest.mark.parametrize("platform", WHEEL_FILES)
def test_bundled_library_is_found_in_wheel_layout(tmp_path, platform):
    paths = [tmp_path / name for name in WHEEL_FILES[platform]]
    for path in paths:
        path.parent.mkdir(exist_ok=True)
        path.touch()
    extension_path, library_path = paths[:2]
    assert find_embree_library(extension_path) == library_path


def test_source_build_falls_back_to_extension_module(tmp_path):
    extension_path = tmp_path / "embreex/rtcore_scene.so"
    assert find_embree_library(extension_path) == extension_path
