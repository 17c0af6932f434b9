"""Which code is the user's own, and errors that point at it."""

from __future__ import annotations

import functools
import linecache
import os
import re
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from types import FrameType, TracebackType
from typing import Any

from .errors import DifferentiationError

Namespace = dict[str, Any]  # the globals of a module

# Rebinding names inside these would be patching them.
NEVER_SWAPPED = {"numpy", "scipy", "cupy", "cupyx", "jax", "autograd", "fwdgrad"}

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_PACKAGE = os.path.dirname(__file__) + os.sep
_GO_BETWEENS = _PACKAGE, _STANDARD_LIBRARY + "copy.py"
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


def pointing_at_user(error: DifferentiationError) -> DifferentiationError:
    """The error without our frames in its traceback, and with the user's line in its message."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(_PACKAGE):
            entries.append(entry)
        entry = entry.tb_next
    users = [entry for entry in entries if is_users(entry.tb_frame.f_globals)]
    if users and not error._located:
        error._located = True
        message = _naming_scipy(str(error), entries[entries.index(users[-1]) + 1 :])
        error.args = (f"{message}\n{_advice(message, users[-1], entries[-1])}",)
    shortened = None
    for entry in reversed(entries):
        shortened = TracebackType(shortened, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(shortened)


def _naming_scipy(message: str, called: list[TracebackType]) -> str:
    """If it is SciPy that converts a value, advice on conversions is of no use to its caller."""
    module = called[0].tb_frame.f_globals.get("__name__", "") if called else ""
    if not (module.startswith("scipy.") and message.startswith("Converting to")):
        return message
    name = called[0].tb_frame.f_code.co_qualname.removesuffix(".__init__")
    return (
        f"Cannot differentiate {name} of {module.partition('._')[0]}: it needs plain numbers, also "
        "from a callback. Give the call a rule with fwdgrad.custom_jvp, or, if no derivative should "
        "flow through it, wrap what it uses in fwdgrad.stop_gradient."
    )


def _advice(message: str, users: TracebackType, innermost: TracebackType) -> str:
    file = users.tb_frame.f_code.co_filename
    line = linecache.getline(file, users.tb_lineno, users.tb_frame.f_globals).strip()
    text = f'  At "{file}", line {users.tb_lineno}: {line}'
    target = re.match(r"([\w.]+)\s*(\[.*\]\s*[-+*/@]?|[-+*/@])=(?!=)", line)
    package = innermost.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    if users is innermost and target and "plain array" in message and "float(" not in line:
        name = target[1]
        text += f"\n  If {name} is that plain array, add where it is made: {name} = np.copy({name})"
    elif users is not innermost and package not in sys.stdlib_module_names | NEVER_SWAPPED:
        text += f"\n  To trace the code of {package} too, add: fwdgrad.include({package!r})"
    return text
