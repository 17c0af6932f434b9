"""Our definitions for SciPy: a module or a folder for each of its parts, under the same name.

Importing one registers its definitions. The modules that are named after no part are shared.
"""

from __future__ import annotations

import functools
import importlib
import pkgutil

from fwdgrad.tracer import dispatched

_MODULES = {module.name for module in pkgutil.iter_modules(__path__)}


@functools.cache
def load(module_name: str) -> None:
    """For a name such as ``scipy.linalg._basic``, register our definitions for that part, if any."""
    part = module_name.removeprefix("scipy.").partition(".")[0]
    if part in _MODULES:
        earlier = [(op.rules, op.rules.copy()) for op in list(dispatched.values())]
        importlib.import_module(f"{__name__}.{part}")
        for rules, kept in earlier:  # a rule that the user has given goes before ours
            rules.update(kept)
