"""Where a step comes from, read from the call stack: the user's line, and its level and role.

Under `explain(grad(f))` the outermost trace sees three kinds of step: those of ``f``, those that the
inner trace's rules take, and those of the backward pass. Reading frames keeps the engine free of
hooks, which every step of every derivative would pay for.
"""

from __future__ import annotations

import linecache
import sys
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

from ..core import JVPTrace
from ..linear import tape
from ..linear.transpose import transposed
from ..mutable import shortcuts
from ..operators.custom import custom_jvp, custom_vjp
from ..operators.forward import push_once
from ..tracer import Trace, active_traces
from ..user_code import is_users
from . import notation
from .sources import place

_APPLY_RULES = JVPTrace.process.__code__, shortcuts.step.__code__
_APPLY_CUSTOM_RULES = custom_jvp._jvp.__code__, custom_vjp._jvp.__code__

# By the module that differentiates a solver: what it finds, and its rule.
_SOLVERS = {
    "fwdgrad.scipy.rules.integrate.odes": ("solution", "solve again, with tangents"),
    "fwdgrad.scipy.rules.integrate.quadrature": ("integral", "Leibniz's rule"),
    "fwdgrad.scipy.rules.optimize": ("root", "the implicit function theorem"),
}


class Origin(NamedTuple):
    source: str = ""
    location: str = ""
    level: int = 1
    role: str = "function"
    solve: Solve | None = None  # the one that it is inside


@dataclass(eq=False)
class Solve:
    """One call of a solver."""

    name: str
    rule: str
    rule_location: str
    origin: Origin
    reads: dict[str, Any] = field(default_factory=dict)  # boxes, by the names of their steps

    def describe(self) -> tuple[str, str, str]:
        operation = f"{self.name}({', '.join(self.reads) or '...'})"
        # For an inner operator, a solver also finds that operator's tangents.
        prefix = "part of " if self.origin.level > 1 else ""
        return prefix + operation, self.rule, self.rule_location


class _InnerCall(NamedTuple):
    """A call that an inner trace carries out, and the local variable that will hold its tangent."""

    frame: FrameType
    name: str
    tangent: str


class Origins:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # A step of the backward pass belongs to the line and operation that put it on the tape.
        self._taped: dict[int, tuple[Origin, str]] = {}
        self._taping: tuple[_InnerCall, int, Origin] | None = None
        self._solves: dict[FrameType, Solve] = {}  # only the latest

    def find(self) -> Origin:
        """The origin of the step that is being taken now."""
        frames = self._frames()
        for i, frame in reversed(list(enumerate(frames))):
            if (module := frame.f_globals.get("__name__")) in _SOLVERS:
                if frame not in self._solves:
                    at = place(frame.f_code.co_filename, frame.f_code.co_firstlineno)
                    self._solves = {frame: Solve(*_SOLVERS[module], at, self._of(frames[i:]))}
                return Origin(solve=self._solves[frame])
        return self._of(frames)

    def close(self) -> None:
        """Let go of the frames, and so of the function's arrays."""
        self._taping, self._solves = None, {}

    def _of(self, frames: list[FrameType]) -> Origin:
        depth = 1 + sum(frame.f_code is push_once.__code__ for frame in frames)
        line, roles, call = None, [], None  # a role is a level and a text, innermost first
        for frame in frames:
            code = frame.f_code
            if code in _APPLY_RULES:
                names = frame.f_locals
                call = _InnerCall(frame, notation.short_name(names["op"].name), "g")
                if "rule" in names:  # the value is done
                    roles.append(
                        (_level(names.get("self") or names["trace"]), f"rule of {call.name}")
                    )
            elif code in _APPLY_CUSTOM_RULES and frame.f_back:
                names = frame.f_back.f_locals
                call = _InnerCall(frame.f_back, names["self"]._name, "tangent")
                roles.append((_level(names["trace"]), f"rule of {call.name}"))
            elif code is transposed.__code__:
                self._settle()
                taped, name = self._taped.get(frame.f_locals["step"].number, (None, ""))
                roles.append((depth + 1, f"backward pass of {name}" if name else "backward pass"))
                line = line or taped
            elif line is None and is_users(frame.f_globals):
                text = linecache.getline(code.co_filename, frame.f_lineno, frame.f_globals)
                line = Origin(text.strip(), place(code.co_filename, frame.f_lineno))
        line = line or Origin()
        if call and not (self._taping and self._taping[0] == call):
            self._settle()
            if any(isinstance(trace, tape.Tape) for trace in active_traces.get()):
                self._taping = call, tape.Step.next_number(), line
        if not roles:
            return line._replace(level=depth)
        return line._replace(level=roles[0][0], role=" in ".join(text for _, text in roles))

    def _settle(self) -> None:
        """Note what the last inner call, which has returned by now, put on the tape."""
        if self._taping:
            (call, first, line), self._taping = self._taping, None
            last = getattr(call.frame.f_locals.get(call.tangent), "_node", None)
            if isinstance(last, tape.Step):
                self._taped |= dict.fromkeys(range(first, last.number + 1), (line, call.name))

    def _frames(self) -> list[FrameType]:
        """From the innermost, up to where `explain` called the function."""
        frames: list[FrameType] = []
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            if frame.f_code is push_once.__code__ and frame.f_locals["trace"] is self._trace:
                break
            frames.append(frame)
            frame = frame.f_back
        return frames


def _level(trace: Trace) -> int:
    """Counted from 1 at the outermost."""
    return 1 + sum(isinstance(t, JVPTrace) and t.level < trace.level for t in active_traces.get())
