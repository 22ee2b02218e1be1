import os
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import numba
import pytest

import scenario_gen
from scenario_gen.core import jit as jit_module

KERNEL_SCRIPT = """
from scenario_gen.core.jit import jit

@jit()
def add_one(value):
    return value + 1

print(add_one(1), len(add_one.stats.cache_hits))
"""


@pytest.fixture
def compile_kernel(tmp_path, monkeypatch):
    """Returns a function that decorates a kernel for which no default cache directory can be created."""
    source_path = tmp_path / "kernels.py"
    source_path.write_text("def add_one(value):\n    return value + 1\n")
    # A file in place of a directory blocks the root user too.
    (tmp_path / "__pycache__").touch()
    (tmp_path / "home").touch()
    (tmp_path / "tmp").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.setattr(numba.config, "CACHE_LOCATOR_CLASSES", "", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    namespace = {"__name__": "__main__"}
    exec(compile(source_path.read_text(), str(source_path), "exec"), namespace)
    jit_module._create_private_cache_directory.cache_clear()
    yield lambda: jit_module.jit()(namespace["add_one"])
    jit_module._create_private_cache_directory.cache_clear()


@pytest.fixture
def private_directory(tmp_path):
    return tmp_path / "tmp" / f"scenario-gen-numba-{os.getuid()}"


def test_writable_installation_caches_beside_source(compile_kernel, tmp_path):
    (tmp_path / "__pycache__").unlink()
    assert Path(compile_kernel().stats.cache_path) == tmp_path / "__pycache__"


def test_cache_falls_back_to_private_temporary_directory(compile_kernel, private_directory):
    assert Path(compile_kernel().stats.cache_path).parent == private_directory
    assert stat.S_IMODE(private_directory.stat().st_mode) == 0o700


def test_fallback_restores_numba_configuration(compile_kernel):
    compile_kernel()
    assert numba.config.CACHE_DIR == ""


def test_directory_that_others_can_write_is_not_used(compile_kernel, private_directory):
    private_directory.mkdir()
    private_directory.chmod(0o777)
    assert compile_kernel().stats.cache_path is None


def test_symbolic_link_is_not_used(compile_kernel, private_directory, tmp_path):
    (tmp_path / "target").mkdir(mode=0o700)
    private_directory.symlink_to(tmp_path / "target")
    assert compile_kernel().stats.cache_path is None


def test_kernel_runs_without_any_cache_directory(compile_kernel, tmp_path, caplog):
    (tmp_path / "tmp").rmdir()
    assert compile_kernel()(1) == 2
    assert "NUMBA_CACHE_DIR" in caplog.text


def test_no_kernel_bypasses_decorator():
    root = Path(scenario_gen.__file__).parents[1]
    paths = [path for package in ("scenario_gen", "evaluation") for path in (root / package).rglob("*.py")]
    assert [path.name for path in paths if "jit(cache=True" in path.read_text()] == ["jit.py"]


@pytest.mark.integration
def test_second_process_reuses_cache_of_read_only_installation(tmp_path):
    if subprocess.run(["sh", "-c", "unshare -rm true"], capture_output=True).returncode:
        pytest.skip("needs mount namespaces")
    installation = tmp_path / "installation"
    installation.mkdir()
    (installation / "kernels.py").write_text(KERNEL_SCRIPT)
    environment = {
        name: value for name, value in os.environ.items() if not name.startswith(("NUMBA_", "XDG_CACHE"))
    } | {"HOME": str(installation), "TMPDIR": str(tmp_path)}
    script = 'mount --bind -o ro "$1" "$1" && "$2" "$1/kernels.py" && "$2" "$1/kernels.py"'
    command = ["unshare", "-rm", "sh", "-c", script, "sh", installation, sys.executable]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.stdout.splitlines() == ["2 0", "2 1"], result.stderr
