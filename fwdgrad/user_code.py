"""Which code is the user's own, as opposed to a library's. This decides which line a message names."""

from __future__ import annotations

import functools
import os
import sys
from types import FrameType
from typing import Any

Namespace = dict[str, Any]  # the globals of a module

ENGINES = {"numpy", "scipy", "cupy", "cupyx", "jax", "autograd", "fwdgrad"}

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
PACKAGE = os.path.dirname(__file__) + os.sep
_FOLLOWING = "rewriting", "library", "dropin", os.path.join("jit", "staging")
_FOLLOWING_CODE = tuple(PACKAGE + name for name in _FOLLOWING)
_adopted: set[str] = set()  # installed modules and packages that count as the user's


def adopt(module_name: str) -> None:
    _adopted.add(module_name)
    _is_users.cache_clear()


def is_users(namespace: Namespace) -> bool:
    return _is_users(str(namespace.get("__name__") or ""), str(namespace.get("__file__") or ""))


@functools.cache
def _is_users(name: str, file: str) -> bool:
    if any(name == adopted or name.startswith(adopted + ".") for adopted in _adopted):
        return True
    if not file:  # a notebook, a prompt or a built-in module
        return name.partition(".")[0] not in sys.stdlib_module_names | ENGINES
    installed = {"site-packages", "dist-packages"} & set(file.split(os.sep))
    library = name.partition(".")[0] in ENGINES or file.startswith(_STANDARD_LIBRARY)
    return name == "__main__" or not (installed or library)


def is_added_frame(frame: FrameType) -> bool:
    """Whether it lies between two of the user's only because we follow their code."""
    return frame.f_code.co_filename.startswith(_FOLLOWING_CODE)
