"""Which code is the user's own, as opposed to a library's."""

from __future__ import annotations

import functools
import os
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType
from typing import Any

Namespace = dict[str, Any]  # the globals of a module

# Rebinding names inside these would be patching them.
NEVER_SWAPPED = {"numpy", "scipy", "cupy", "cupyx", "jax", "autograd", "fwdgrad"}

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
PACKAGE = os.path.dirname(__file__) + os.sep
_GO_BETWEENS = PACKAGE, _STANDARD_LIBRARY + "copy.py"
_adopted: set[str] = set()  # installed modules and packages that count as the user's


def adopt(module_name: str) -> bool:
    """Count an installed module as the user's. Return whether that is news."""
    if module_name in _adopted:
        return False
    _adopted.add(module_name)
    _is_users.cache_clear()
    return True


def is_users(namespace: Namespace) -> bool:
    return _is_users(namespace.get("__name__") or "", namespace.get("__file__") or "")


def is_by_user(frame: FrameType) -> bool:
    """A library's borrowed code counts as the user's, but its lines would tell them nothing."""
    names = frame.f_globals
    return is_users(names) and not (names.get("__name__") or "").startswith("borrowed.")


@functools.cache
def _is_users(name: str, file: str) -> bool:
    if file.endswith(tuple(EXTENSION_SUFFIXES)):
        return False  # compiled code trusts the type of what NumPy returns
    if any(name == adopted or name.startswith(adopted + ".") for adopted in _adopted):
        return True
    if not file:  # a notebook, a prompt or a built-in module
        return name.partition(".")[0] not in sys.stdlib_module_names | NEVER_SWAPPED
    installed = {"site-packages", "dist-packages"} & set(file.split(os.sep))
    library = name.partition(".")[0] in NEVER_SWAPPED or file.startswith(_STANDARD_LIBRARY)
    return name == "__main__" or not (installed or library)


def caller() -> FrameType:
    """The innermost frame outside fwdgrad and the `copy` module, which only passes results on."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_GO_BETWEENS):
        frame = frame.f_back
    return frame
