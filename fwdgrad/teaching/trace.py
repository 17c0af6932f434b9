"""A JVP trace that tells a log of its steps. The derivatives are those of the ordinary one."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from .. import core
from ..containers import flatten, leaves_of
from ..core import JVPNode, JVPTrace
from ..numpy.linear_core import scatter
from ..operators import custom, forward
from ..operators.boundary import Call
from ..tracer import Primitive, current, peek
from . import notation
from .formulas import custom_formula, formula
from .log import Log
from .origins import Origin, Origins, Solve
from .steps import Report


class SolverNode(JVPNode):
    """Of a value from inside a solver. It becomes a step only if something outside reads it."""

    __slots__ = ("solve",)

    def __init__(self, g: Any, solve: Solve) -> None:
        self.g, self.solve = g, solve


class ExplainingTrace(JVPTrace):
    """Inputs, results, custom rules and solvers skip `process`, but meet `box` or `unbox`."""

    def __init__(self, call: Call) -> None:
        super().__init__()
        self._log, self._origins = Log(self, call), Origins(self)

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        origin = self._origins.find()
        self._read(args, origin.solve)
        result = super().process(op, args, kwargs)
        # What a rule compares or detaches on its way would only be clutter.
        if origin.role == "function" or op.rules[JVPNode] is not None:
            argnums = [i for i, x in enumerate(args) if self.owns(x)]
            rule = functools.partial(formula, op, argnums, list(map(peek, args)))
            written = args[2:] if op is scatter else None
            self._note(result, op.name, args, kwargs, origin, rule, written)
        return result

    def unbox(self, x: Any) -> tuple[Any, Any]:
        if self.owns(x := current(x)):
            self._read([x], self._origins.find().solve)
            if sys._getframe(1).f_globals is vars(forward):
                self._log.add_result(x)
        return super().unbox(x)

    def box(self, value: Any, g: Any, source: str) -> Any:
        result, caller = super().box(value, g, source), sys._getframe(1)
        if caller.f_globals is vars(forward):
            self._log.add(result, [], Origin(role="input"), lambda: ("input", "given", ""))
        elif caller.f_globals is vars(custom):
            rule = functools.partial(custom_formula, caller.f_locals["self"])
            self._note(result, source, caller.f_locals["leaves"], {}, self._origins.find(), rule)
        elif caller.f_globals is not vars(core):
            self._note(result, source, [], {}, self._origins.find(), lambda: ("", ""))
        return result

    def report(self) -> Report:
        self._origins.close()
        return self._log.report()

    def _read(self, args: Sequence[Any], reader: Solve | None) -> None:
        """A solver is shown as one step, which reads whatever it and its callbacks read."""
        for x in filter(self.owns, args):
            if isinstance(x._node, SolverNode):
                if (solve := x._node.solve) is reader:
                    continue
                self._log.add(x, list(solve.reads.values()), solve.origin, solve.describe)
            if reader:
                reader.reads[x._node.name] = x

    def _note(
        self,
        result: Any,
        name: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        origin: Origin,
        rule: Callable[[], tuple[str, str]],
        written: Sequence[Any] | None = None,
    ) -> None:
        """Make a step of each leaf of a call's result."""
        if origin.solve:
            for leaf in filter(self.owns, leaves_of(result)):
                leaf._node = SolverNode(leaf._node.g, origin.solve)
            return

        def describe(suffix: str) -> tuple[str, str, str]:
            texts = [x._node.name if self.owns(x) else notation.constant(peek(x)) for x in args]
            return notation.operation(name, texts, kwargs) + suffix, *rule()

        leaves, structure = flatten(result)
        for i, leaf in enumerate(leaves):
            texts = functools.partial(describe, f"[{i}]" if structure else "")
            self._log.add(leaf, list(filter(self.owns, args)), origin, texts, written)
