"""Loads our definitions for a part of SciPy once the user's code turns to that part."""

from __future__ import annotations

import functools
import importlib
import importlib.util

from ..tracer import dispatched


@functools.cache
def load(module_name: str) -> None:
    """For ``scipy.linalg._basic``, import ``fwdgrad.scipy.linalg_rules`` if there is one."""
    part = module_name.split(".")[1:2]
    if part and importlib.util.find_spec(ours := f"{__package__}.{part[0]}_rules"):
        earlier = [(op.rules, op.rules.copy()) for op in list(dispatched.values())]
        importlib.import_module(ours)
        for rules, kept in earlier:  # a rule that the user has given goes before ours
            rules.update(kept)
