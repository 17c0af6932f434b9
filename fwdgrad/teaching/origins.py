"""Where a step comes from, read from the call stack: the user's line, and its level and role.

Under `explain(grad(f))` the outermost trace sees three kinds of step: those of ``f``, those that the
inner trace's rules take, and those of the backward pass.
"""

from __future__ import annotations

import linecache
import sys
from collections.abc import Iterator
from types import FrameType
from typing import NamedTuple

from ..core import JVPTrace
from ..linear import tape
from ..linear.transpose import _Cotangents, transposed
from ..mutable import shortcuts
from ..operators.custom import custom_jvp, custom_vjp
from ..operators.forward import push_forward
from ..tracer import Trace, active_traces
from ..user_code import is_users
from .formulas import place

_APPLY_RULES = JVPTrace.process.__code__, shortcuts.step.__code__
_APPLY_CUSTOM_RULES = custom_jvp._jvp.__code__, custom_vjp._jvp.__code__


IN_SOLVER = "callback of a solver"


class Origin(NamedTuple):
    source: str = ""
    location: str = ""
    level: int = 1
    role: str = "function"


class Origins:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        # A step of the backward pass belongs to the line that put it on the tape.
        self._taped: dict[int, tuple[Origin, str]] = {}
        self._taping: tuple[FrameType, int, Origin] | None = None

    def find(self) -> Origin:
        """The origin of the step that is being taken now."""
        line, roles, inner_call = None, [], None  # a role is a level and a text, innermost first
        in_solver = False
        for frame in self._frames():
            code = frame.f_code
            if code in _APPLY_RULES:
                names, inner_call = frame.f_locals, frame
                if "rule" in names:  # the value is done
                    trace = names.get("self") or names["trace"]
                    roles.append((_level(trace), f"rule of {names['op'].name}"))
            elif code in _APPLY_CUSTOM_RULES and frame.f_back:
                names = frame.f_back.f_locals
                roles.append((_level(names["trace"]), f"rule of {names['self']._name}"))
            elif code is _Cotangents.pass_back.__code__:
                self.settle()
                taped, name = self._taped.get(frame.f_locals["step"].number, (None, ""))
                roles.append(
                    (_level(None), f"backward pass of {name}" if name else "backward pass")
                )
                line = line or taped
            elif code is transposed.__code__ and not (roles and "backward" in roles[-1][1]):
                roles.append((_level(None), "backward pass"))
            elif code.co_name == "plainly" and not is_users(frame.f_globals):
                line, in_solver = (
                    None,
                    True,
                )  # the line that counts is the one that calls the solver
            elif line is None and is_users(frame.f_globals):
                text = linecache.getline(code.co_filename, frame.f_lineno, frame.f_globals)
                line = Origin(text.strip(), place(code.co_filename, frame.f_lineno))
        line = line or Origin()
        if in_solver:
            return line._replace(role=IN_SOLVER)
        if inner_call and not (self._taping and self._taping[0] is inner_call):
            self.settle()
            if any(isinstance(trace, tape.Tape) for trace in active_traces.get()):
                self._taping = inner_call, tape.Step.next_number(), line
        if not roles:
            return line._replace(level=max(1, _level(None) - 1))
        return line._replace(level=roles[0][0], role=" in ".join(text for _, text in roles))

    def settle(self) -> None:
        """Note what the inner trace's last call, which has returned by now, put on the tape."""
        if self._taping:
            (frame, first, line), self._taping = self._taping, None
            names = frame.f_locals
            if isinstance(last := getattr(names.get("g"), "_node", None), tape.Step):
                self._taped |= dict.fromkeys(
                    range(first, last.number + 1), (line, names["op"].name)
                )

    def _frames(self) -> Iterator[FrameType]:
        """From the innermost, up to where `explain` called the function."""
        frame: FrameType | None = sys._getframe(2)
        while frame is not None:
            if frame.f_code is push_forward.__code__ and frame.f_locals["trace"] is self._trace:
                return
            yield frame
            frame = frame.f_back


def _level(trace: Trace | None) -> int:
    """Counted from 1 at the outermost. None stands for a trace inside all that are active."""
    outer = [t for t in active_traces.get() if trace is None or t.level < trace.level]
    return 1 + sum(isinstance(t, JVPTrace) for t in outer)
