"""What the real CuPy has, as make_manifest.py found it."""

import functools
import importlib
import inspect
import json
from pathlib import Path

MANIFEST = json.loads(Path(__file__).with_name("manifest.json").read_text())


def members(owner):
    paths = ((path.rpartition("."), entry) for path, entry in MANIFEST.items())
    return {name: entry for (parent, _, name), entry in paths if parent == owner}


@functools.cache
def signature(parameters):
    return inspect.signature(eval(f"lambda {parameters}: None"))


@functools.cache
def on_host(path):
    """The NumPy or SciPy function that does the work of a CuPy one."""
    module, _, name = path.replace("cupyx.", "").replace("cupy", "numpy").rpartition(".")
    function = getattr(importlib.import_module(module), name, None)
    if function is None:
        raise NotImplementedError(f"the stand-in does not model {path}")
    return function
