"""`include`, for the programs that call it. Installed packages are followed without it."""

from __future__ import annotations

import importlib
import types

from .rewriting.calls import choose_copy
from .rewriting.choosers import chooses_for
from .user_code import ENGINES, adopt


def include(module: types.ModuleType | str) -> None:
    """Count a module, with its submodules, as your own code.

    Errors and `explain` then name its lines, and it is followed even if it is in the standard library.

    >>> import colorsys
    >>> include(colorsys)
    """
    if isinstance(module, str):
        module = importlib.import_module(module)
    if not isinstance(module, types.ModuleType):
        raise TypeError(f"include needs a module or its name, not a {type(module).__name__}.")
    if module.__name__.removeprefix("fwdgrad.").partition(".")[0] in ENGINES:
        raise ValueError(f"{module.__name__} cannot be included: fwdgrad never changes it.")
    adopt(module.__name__)
    chooses_for(module.__name__)(choose_copy)
