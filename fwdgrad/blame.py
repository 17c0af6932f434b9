"""Errors that point at the user's line, and say what to change there."""

from __future__ import annotations

import linecache
import re
import sys
from types import TracebackType

from .errors import DifferentiationError
from .user_code import NEVER_SWAPPED, PACKAGE, is_by_user, is_users

_NOT_TO_INCLUDE = sys.stdlib_module_names | NEVER_SWAPPED


def pointing_at_user(error: DifferentiationError) -> DifferentiationError:
    """The error without our frames in its traceback, and with the user's line in its message."""
    entries, entry = [], error.__traceback__
    while entry is not None:
        if not entry.tb_frame.f_code.co_filename.startswith(PACKAGE):
            entries.append(entry)
        entry = entry.tb_next
    users = [entry for entry in entries if is_by_user(entry.tb_frame)]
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
    elif not is_users(innermost.tb_frame.f_globals) and package not in _NOT_TO_INCLUDE:
        text += f"\n  To trace the code of {package} too, add: fwdgrad.include({package!r})"
    return text
