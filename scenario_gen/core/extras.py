"""Optional dependencies."""

from importlib.util import find_spec

from scenario_gen.core.errors import InputError


def require_extra(module: str, extra: str) -> None:
    """Raises InputError, which names the package `extra` to install, if `module` cannot be imported."""
    if find_spec(module) is None:
        raise InputError(f'This needs {module}. In a clone of scenario-gen, run: pip install ".[{extra}]"')
