"""One path through a function: from its recording to something that runs it again."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..containers import flatten, unflatten
from ..numpy import linear_core as core
from ..numpy.arrays import array_module
from ..numpy.devices import is_array, on_device
from ..tracer import Box, Primitive, current
from .arguments import own_copy
from .build import BuildError
from .device import OnDevice
from .fuse import Schedule
from .graph import Node
from .lower import can_compile
from .native import Code, Native
from .python_calls import restorer
from .record import REACHES_DEVICE, RecordTrace, is_numeric
from .replay import Replay

_fresh_copy = Primitive(lambda x: array_module(x).array(x), "copy")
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
                leaf, restore = _untransposed(leaf)
                self._traced.append((i, restore))
                self._outputs += self._own_memory(trace, leaf)
            elif not (is_numeric(leaf) or isinstance(leaf, int | str | bytes | None)):
                trace.give_up(f"it returns a {type(leaf).__name__}")
            self._constants.append(None if isinstance(leaf, Box) else _copy_if_array(leaf))
        self._has_arrays = any(is_array(x) for x in self._constants)
        parts = result if type(result) is tuple else [result]
        self._is_flat = all(isinstance(x, Box) and trace.owns(current(x)) for x in parts)
        self._nodes = trace.graph.needed_for(self._outputs)
        self._for_device, self._on_host = trace.graph.for_device, trace.graph.on_host
        self.source, self.build_failure = "", ""
        self._run: Callable[[Sequence[Any]], list[Any]]

    def _own_memory(self, trace: RecordTrace, leaf: Any) -> list[Node]:
        """A node for the leaf that shares its memory with no argument, constant or other output."""
        node = leaf._graph_node
        if trace.failure:
            return []
        if not can_compile(leaf) or node.size == 0 or trace.stays_on_host(leaf):
            copied = _fresh_copy(leaf)
            return [copied._graph_node] if trace.owns(copied) else []
        if node.op in _WITHOUT_OWN_MEMORY or node in self._outputs:
            node = trace.graph.copy(node, key=("output", len(self._outputs)))
        return [node]

    def compile(self) -> None:
        if self._for_device:
            program = OnDevice(self._nodes, self._outputs, self._on_host)
            self._run, self.source = program.run, program.source
        else:
            self._compile_for_host()
        self._nodes, self._outputs, self._on_host = [], [], set()

    def _compile_for_host(self) -> None:
        schedule = Schedule(self._nodes, self._outputs)
        code = Code(schedule)
        self.source = code.text
        try:
            self._run = Native(schedule, code).run
        except BuildError as error:
            self._run, self.build_failure = Replay(self._nodes, self._outputs), str(error)

    def __call__(self, inputs: Sequence[Any]) -> Any:
        arrays = self._run(inputs)
        if self._is_flat:  # most results are, and a small kernel is quicker than unflatten
            leaves = [restore(x) for (_, restore), x in zip(self._traced, arrays)]
            return leaves[0] if self._structure is None else tuple(leaves)
        leaves = self._constants.copy()
        if self._has_arrays:
            leaves = [_copy_if_array(leaf) for leaf in leaves]
        for (i, restore), array in zip(self._traced, arrays):
            leaves[i] = restore(array)
        return unflatten(self._structure, leaves)


def _untransposed(leaf: Any) -> tuple[Box, Callable[[Any], Any]]:
    """A result that is a transpose, as a Jacobian is, is stored as it was before, and then viewed."""
    strides = leaf._graph_node.view.strides
    order = tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))
    if leaf._graph_node.op != "view" or 0 in strides or order == tuple(sorted(order)):
        return leaf, restorer(leaf._value)
    stored = core.transpose(leaf, order)
    back = operator.methodcaller("transpose", [order.index(axis) for axis in sorted(order)])
    return (stored, back) if isinstance(stored, Box) else (leaf, restorer(leaf._value))


def _copy_if_array(x: Any) -> Any:
    return x.copy("K") if is_array(x) else x


def record(
    run: Callable[[list[Any]], Any], inputs: Sequence[Any], for_device: bool = False
) -> tuple[Any, Path | str]:
    """Run a function of ``inputs``. Return its result, and its path or why there is none."""
    with RecordTrace(for_device or any(map(on_device, inputs))) as trace:
        result = run([trace.input(own_copy(x), position) for position, x in enumerate(inputs)])
        trace.check_escaped()
        path = Path(trace, result)
        leaves, structure = flatten(result)
        values = [leaf._value if trace.owns(leaf) else leaf for leaf in map(current, leaves)]
    result = unflatten(structure, map(_copy_if_array, values))
    failure = trace.failure
    trace.give_up("it has ended")  # so that a value that outlives the trace does not hold the graph
    if failure == REACHES_DEVICE:  # through a constant, which the arguments did not foretell
        return record(run, inputs, for_device=True)
    if failure:
        return result, failure
    try:
        path.compile()
    except BuildError as error:
        return result, str(error)
    return result, path
