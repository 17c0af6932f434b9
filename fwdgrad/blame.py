"""Errors that point at the user's line, and at the library's line if there is one."""

from __future__ import annotations

import linecache
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import TypeVar

from .errors import DifferentiationError
from .user_code import PACKAGE, is_users

E = TypeVar("E", bound=BaseException)


def without_frames(error: E, is_hidden: Callable[[FrameType], bool]) -> E:
    shortened = None
    for entry in reversed(_entries(error)):
        if not is_hidden(entry.tb_frame):
            entry.tb_next, shortened = shortened, entry
    return error.with_traceback(shortened)


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry is not None:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def pointing_at_user(error: DifferentiationError) -> DifferentiationError:
    """The error without our frames in its traceback, and with its lines in its message."""
    entries = _entries(without_frames(error, lambda f: f.f_code.co_filename.startswith(PACKAGE)))
    if entries and not error._located:
        error._located = True
        users = [entry for entry in entries if is_users(entry.tb_frame.f_globals)][-1:]
        called = entries[entries.index(users[0]) + 1 :] if users else entries
        lines = [_line("At", entry) for entry in users] + [
            _line("In", entry) for entry in called[-1:]
        ]
        error.args = ("\n".join([_naming_scipy(str(error), called), *lines]),)
    return error


def _naming_scipy(message: str, called: list[TracebackType]) -> str:
    """If it is SciPy that converts a value, the user needs to know which of its functions."""
    frames = [entry.tb_frame for entry in called if "<" not in entry.tb_frame.f_code.co_qualname]
    names = [
        (
            f.f_globals.get("__name__", "").partition("._")[0],
            f.f_code.co_qualname.removesuffix(".__init__"),
        )
        for f in frames
    ]
    public = [f"{name} of {module}" for module, name in names if module.startswith("scipy.")]
    if not (public and message.startswith("Converting to")):
        return message
    return (
        f"Cannot differentiate scipy's code here: {public[0]} needs plain numbers, also from a "
        "callback. Give the call a rule with fwdgrad.custom_jvp, or, if no derivative should flow "
        "through it, wrap what it uses in fwdgrad.stop_gradient."
    )


def _line(word: str, entry: TracebackType) -> str:
    file = entry.tb_frame.f_code.co_filename
    text = linecache.getline(file, entry.tb_lineno or 0, entry.tb_frame.f_globals).strip()
    return f'  {word} "{file}", line {entry.tb_lineno}: {text}'
