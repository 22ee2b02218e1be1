"""Labeled fisheye datasets for driving perception, from a YAML scenario.

The public names are listed in __init__.pyi. Each is imported on first use, so that `--help` stays fast.
"""

import lazy_loader

from scenario_gen.core import VERSION

__version__ = VERSION
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
