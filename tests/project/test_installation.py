"""The project as a user installs it."""

import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from scenario_gen import check, open_dataset

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.integration


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install_outside_the_checkout_runs(tmp_path, source):
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "-o", tmp_path, ROOT], check=True, capture_output=True)
        package = next(tmp_path.glob("*.whl"))
        names = set(zipfile.ZipFile(package).namelist())
        modules = (path for top in ("scenario_gen", "evaluation") for path in (ROOT / top).rglob("*.py"))
        assert names >= {
            "scenario_gen/__init__.pyi",
            "evaluation/report/report.html",
            "scenario_gen/review/viewer_page/twgl.min.js",
            *(path.relative_to(ROOT).as_posix() for path in modules),
        }
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    # The dependencies are borrowed through a .pth file, which does not bring the editable install along.
    venv.create(tmp_path / "env")
    next(tmp_path.glob("env/lib/*/site-packages")).joinpath("borrowed.pth").write_text(sysconfig.get_path("purelib"))
    install = ["-m", "pip", "install", "--quiet", "--no-deps", "--ignore-installed", package]
    subprocess.run([tmp_path / "env/bin/python", *install], check=True, cwd=tmp_path)
    if source == "git":
        # The wheel's case covers rendering, for which each install compiles the kernels again.
        assert "is valid" in subprocess.check_output(
            [tmp_path / "env/bin/scenario-gen", "validate", "quickstart"], cwd=tmp_path, text=True
        )
        return
    options = ["--samples", "1", "--renderer", "mivifi", "--set", "renderer.steps=1", "--set", "rig.width_px=160"]
    options += ["--set", "renderer.attempts=1", "--executor", "local"]
    subprocess.run(
        [tmp_path / "env/bin/scenario-gen", "generate", "quickstart", "-o", "out", *options], check=True, cwd=tmp_path
    )
    assert len(open_dataset(tmp_path / "out")) == 2
    assert check(tmp_path / "out") == []
    assert list(tmp_path.glob("env/lib/*/site-packages/scenario_gen/raycast/__pycache__/*.nbi"))


def test_help_and_validate_import_no_large_library():
    program = "import sys, evaluation.cli, scenario_gen.cli.main\n"
    program += "scenario_gen.load_scenario('quickstart'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert not {"torch", "numba", "ray", "scipy", "cv2"} & set(modules)
