"""What was found to be in doubt, where in the user's code, and the warning that says so."""

from __future__ import annotations

import contextlib
import linecache
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from types import FrameType
from typing import NamedTuple, Self

from ..errors import SingularPointWarning
from ..source_lines import Line
from ..user_code import PACKAGE, Namespace, is_users

is_quiet: ContextVar[bool] = ContextVar("is_quiet", default=False)  # in a rule or a solver


@contextlib.contextmanager
def quiet(setting: bool = True) -> Iterator[None]:
    token = is_quiet.set(setting)
    try:
        yield
    finally:
        is_quiet.reset(token)


class Finding(NamedTuple):
    """``cause`` ends with the fix. ``step`` is the line of a library, or else the user's once more."""

    cause: str
    line: Line
    step: Line

    def warn(self, namespace: Namespace) -> None:
        text = f"This derivative may be wrong: {self.cause}"
        if self.step != self.line:
            source = linecache.getline(*self.step).strip()
            text += f'\n  In "{self.step.file}", line {self.step.number}: {source}'
        registry = namespace.setdefault("__warningregistry__", {})  # as `warnings.warn` has it
        module = namespace.get("__name__", "<string>")
        warnings.warn_explicit(text, SingularPointWarning, *self.line, module, registry)


def found_here(cause: str) -> tuple[Finding, Namespace]:
    """For the step that is being taken. It also gives the globals of the user's module."""
    others = (frame for frame in callers() if not frame.f_code.co_filename.startswith(PACKAGE))
    step = user = next(others, sys._getframe())
    if not is_users(step.f_globals):
        user = next((frame for frame in others if is_users(frame.f_globals)), step)
    lines = [Line(x.f_code.co_filename, x.f_lineno or 0) for x in (user, step)]
    return Finding(cause, *lines), user.f_globals


def callers() -> Iterator[FrameType]:
    frame = sys._getframe().f_back
    while frame is not None:
        yield frame
        frame = frame.f_back


class Findings:
    """A context that gathers them. It leaves it to its owner to `pass_on` those that are to count."""

    def __init__(self) -> None:
        self.certain: dict[Finding, Namespace] = {}
        self.has_uncertain = False  # from the mere examples with which jit records a loop

    def __enter__(self) -> Self:
        self._token = gathering.set(self)
        return self

    def __exit__(self, *exception: object) -> None:
        gathering.reset(self._token)

    def pass_on(self) -> None:
        """To the context around this one, or, if there is none, to the user."""
        if (outer := gathering.get()) is not None:
            outer.certain |= self.certain
            outer.has_uncertain |= self.has_uncertain
        else:
            for finding, namespace in self.certain.items():
                finding.warn(namespace)


gathering: ContextVar[Findings | None] = ContextVar("gathering", default=None)
