"""Tells the first call of a staged loop whether it has met a singular point.

The recording sees only examples of a loop's values. So a comparison in it gets a guard that fails at
a near tie. The guards are armed for one run. If that fails, the function runs once more in Python,
where `singular` can examine the tie.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from ...numpy.arrays import dtype_of, shape_of
from ...rule_types import Value
from ...tracer import Box
from ..graph import BOOL, DOUBLE, Node, Region
from ..lower import node_of
from ..simplify import Builder

_LONGEST_BISECTION = 300  # steps
# Within another loop there are many more comparisons, which must not come that near by chance.
_NEAR, _NEAR_IF_NESTED = 1e-5, 1e-9


class Tripwires:
    def __init__(self) -> None:
        self.loop_lengths: list[float] = []  # of the loops being recorded; 0 for a `while`
        self._armed = np.zeros(())  # the compiled code reads this very array
        self._for_equality: list[tuple[Region, Node]] = []
        self.exist = False

    def add(self, graph: Builder, a: Value, b: Value, is_equality: bool) -> None:
        if shape_of(a) or shape_of(b) or dtype_of(a).kind == "c" or dtype_of(b).kind == "c":
            return
        constants = [abs(x) for x in (a, b) if not isinstance(x, Box)]
        may_bisect = self.loop_lengths and self.loop_lengths[-1] <= _LONGEST_BISECTION
        is_tolerance = constants and 0 < constants[0] <= 1e-4
        if not is_equality and (is_tolerance or (self.loop_lengths and not may_bisect)):
            return

        def apply(op: str, *operands: Node | float) -> Node:
            nodes = [x if isinstance(x, Node) else graph.literal(x, (), DOUBLE) for x in operands]
            return graph.apply(op, BOOL if op in ("less", "equal") else DOUBLE, *nodes)

        x, y = node_of(graph, a, DOUBLE), node_of(graph, b, DOUBLE)
        gap = apply("absolute", apply("subtract", x, y))
        size = 1 if constants == [0] else apply("add", apply("absolute", x), is_equality * 1e-300)
        near = _NEAR if may_bisect and len(self.loop_lengths) == 1 else _NEAR_IF_NESTED
        armed = graph.add("constant", (), (), DOUBLE, self._armed, key=id(self._armed))
        is_near = apply("less", gap, apply("multiply", apply("multiply", armed, near), size))
        if not is_equality and self.loop_lengths[-1:] == [0]:
            # As in `while t < end`, a long loop comes near to its limit without any bisection.
            step = next(x.index for x in graph.region.ancestors() if x.is_loop)
            is_early = apply("less", graph.cast(step, DOUBLE), _LONGEST_BISECTION)
            is_near = graph.apply("logical_and", BOOL, is_near, is_early)
        if not is_equality and constants == [0] and len(self.loop_lengths) > 1:
            # A bisection nears zero from both sides, and an amount that dies out only from above.
            is_below = apply("less", x if isinstance(a, Box) else y, 0)
            is_near = graph.apply("logical_and", BOOL, is_near, is_below)
        is_safe = graph.apply("logical_not", BOOL, is_near)
        if not is_equality:  # an exact tie is mostly an empty store, whose zero does not move
            is_safe = graph.apply("logical_or", BOOL, is_safe, apply("equal", gap, 0))
        before = len(graph.region.effects)
        graph.guard(is_safe)
        self._for_equality += [
            (graph.region, x) for x in graph.region.effects[before:] if is_equality
        ]
        self.exist = True

    def drop_those_for_equality(self) -> None:
        """For a long run. It is apt to meet a harmless one, and would take long to run in Python."""
        for region, guard in self._for_equality:
            if guard in region.effects:
                region.effects.remove(guard)

    @contextlib.contextmanager
    def armed(self) -> Iterator[None]:
        self._armed[...] = 1
        try:
            yield
        finally:
            self._armed[...] = 0
