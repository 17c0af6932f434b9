"""Where a step comes from: the user's line, and its level and role.

Under `explain(grad(f))` the outermost trace sees three kinds of step: those of ``f``, those that the
inner trace's rules take, and those of the backward pass. The engine announces each such phase.
"""

from __future__ import annotations

import linecache
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import NamedTuple

from ..core import JVPBox, JVPTrace
from ..observers import Phase
from ..tracer import Trace, active_traces
from ..user_code import is_users
from . import notation
from .sources import location, place


class Origin(NamedTuple):
    source: str = ""
    location: str = ""
    level: int = 1
    role: str = "function"


@dataclass(eq=False)
class Solve:
    """One call of a solver."""

    name: str
    rule: str
    rule_location: str
    origin: Origin
    reads: dict[str, JVPBox] = field(default_factory=dict)  # by the names of their steps

    def describe(self, name: str) -> tuple[str, str, str]:
        operation = f"{self.name}({', '.join(self.reads) or '...'})"
        # For an inner operator, a solver also finds that operator's tangents.
        prefix = "part of " if self.origin.level > 1 else ""
        return prefix + operation, self.rule, self.rule_location


class Situation(NamedTuple):
    """What the phases that have begun, and not yet ended, say about the next step."""

    depth: int = 0  # how many operators are running their function
    roles: tuple[str, ...] = ()  # innermost first
    level: int = 0  # of the innermost role
    operation: str = ""  # the outermost one whose rule is running
    line: Origin = Origin()  # for a step that no later line of the user's has led to
    frame: int = 0  # the id of the user's frame that was running when that line was set
    solve: Solve | None = None

    def origin(self) -> Origin:
        """That of the step that is being taken now."""
        if not self.roles:
            return self._line()._replace(level=self.depth)
        return self._line()._replace(level=self.level, role=" in ".join(self.roles))

    def _line(self) -> Origin:
        if (frame := _users_frame()) is None or id(frame) == self.frame:
            return self.line
        file, number = frame.f_code.co_filename, frame.f_lineno
        return Origin(linecache.getline(file, number, frame.f_globals).strip(), place(file, number))

    def _at(self, line: Origin) -> Situation:
        return self._replace(line=line, frame=id(_users_frame()))

    def _in_role(self, role: str, level: int) -> Situation:
        return self._replace(roles=(role, *self.roles), level=level)

    def entering(self, phase: Phase, taped_in: Situation | None) -> Situation:
        """``taped_in`` is where a step of the backward pass was put on the tape, if that is known."""
        if self.solve:  # all of its work is one step
            return self
        if phase.kind == "function":  # the line that calls explain is no line of the function
            return (self if self.depth else self._at(Origin()))._replace(depth=self.depth + 1)
        if phase.kind == "solver":
            solve = Solve(phase.name, phase.method, location(phase.definition), self.origin())
            return self._replace(solve=solve)
        if phase.kind == "rule":
            name = notation.short_name(phase.name)
            inside = self._at(self._line())._replace(operation=self.operation or name)
            return inside._in_role(f"rule of {name}", _level(phase.trace))
        if taped_in is None or not taped_in.operation:
            return self._in_role("backward pass", self.depth + 1)
        role = f"backward pass of {taped_in.operation}"
        return self._at(taped_in.line)._in_role(role, self.depth + 1)


def _users_frame() -> FrameType | None:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not is_users(frame.f_globals):
        frame = frame.f_back
    return frame


def _level(trace: Trace | None) -> int:
    """Counted from 1 at the outermost."""
    assert trace is not None
    return 1 + sum(isinstance(t, JVPTrace) and t.level < trace.level for t in active_traces.get())
