"""One path through a function: from its recording to something that runs it again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..containers import flatten, unflatten
from ..tracer import Box, Primitive, current
from .build import BuildError
from .fuse import Schedule
from .graph import Node, restorer
from .lower import can_compile
from .native import Code, Native
from .record import RecordTrace, is_numeric
from .replay import Replay

_fresh_copy = Primitive(np.array, "copy")
_WITHOUT_OWN_MEMORY = {"input", "constant", "view", "result", "literal", "zero", "copy"}


class Path:
    """Running it on the inputs of another call gives that call's result, or `GuardFailed`."""

    def __init__(self, trace: RecordTrace, result: Any) -> None:
        leaves, self._structure = flatten(result)
        self._outputs: list[Node] = []
        self._constants: list[Any] = []
        self._traced: list[tuple[int, Callable[[Any], Any]]] = []
        for i, leaf in enumerate(map(current, leaves)):
            if trace.owns(leaf):
                self._traced.append((i, restorer(leaf._value)))
                self._outputs += self._own_memory(trace, leaf)
            elif not (is_numeric(leaf) or isinstance(leaf, int | str | bytes | None)):
                trace.give_up(f"it returns a {type(leaf).__name__}")
            self._constants.append(None if isinstance(leaf, Box) else _copy_if_array(leaf))
        self._has_arrays = any(isinstance(x, np.ndarray) for x in self._constants)
        self._nodes = trace.graph.needed_for(self._outputs)
        self.source, self.build_failure = "", ""
        self._run: Callable[[Sequence[Any]], list[Any]]

    def _own_memory(self, trace: RecordTrace, leaf: Box) -> list[Node]:
        """A node for the leaf that shares its memory with no argument, constant or other output."""
        node = leaf._node
        if trace.failure:
            return []
        if not can_compile(leaf) or node.size == 0:
            copied = _fresh_copy(leaf)
            return [copied._node] if trace.owns(copied) else []
        if node.op in _WITHOUT_OWN_MEMORY or node in self._outputs:
            node = trace.graph.copy(node, key=("output", len(self._outputs)))
        return [node]

    def compile(self) -> None:
        schedule = Schedule(self._nodes, self._outputs)
        code = Code(schedule)
        self.source = code.text
        try:
            self._run = Native(schedule, code)
        except BuildError as error:
            self._run, self.build_failure = Replay(self._nodes, self._outputs), str(error)
        self._nodes, self._outputs = [], []

    def __call__(self, inputs: Sequence[Any]) -> Any:
        arrays = self._run(inputs)
        leaves = self._constants.copy()
        if self._has_arrays:
            leaves = [_copy_if_array(leaf) for leaf in leaves]
        for (i, restore), array in zip(self._traced, arrays):
            leaves[i] = restore(array)
        return unflatten(self._structure, leaves)


def _copy_if_array(x: Any) -> Any:
    return x.copy("K") if isinstance(x, np.ndarray) else x


def record(run: Callable[[list[Any]], Any], inputs: Sequence[Any]) -> tuple[Any, Path | str]:
    """Run a function of ``inputs``. Return its result, and its path or why there is none."""
    with RecordTrace() as trace:
        result = run([trace.input(x, position) for position, x in enumerate(inputs)])
        trace.check_escaped()
        path = Path(trace, result)
        leaves, structure = flatten(result)
        values = [leaf._value if trace.owns(leaf) else leaf for leaf in map(current, leaves)]
    result = unflatten(structure, map(_copy_if_array, values))
    failure = trace.failure
    trace.give_up("it has ended")  # so that a value that outlives the trace does not hold the graph
    if failure:
        return result, failure
    path.compile()
    return result, path
