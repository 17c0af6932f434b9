"""Records one run of a function, on its real arguments, as a graph.

Each box holds the true value, so the function runs as it always does. Wherever Python itself
needs a value, for an ``if`` or a ``range``, it gets it, and a guard notes what it got.
"""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..containers import flatten, leaves_of, map_leaves, unflatten
from ..numpy import linear_core as core
from ..numpy.arrays import PYTHON_DTYPES, SCALAR_TYPES, dtype_of, shape_of
from ..numpy.devices import ARRAY_TYPES, DEVICE_TYPES, download, is_writeable, on_device
from ..rule_types import Arguments, Keywords, Value
from ..singular.findings import found_here
from ..source_lines import only_shows
from ..tracer import Box, Primitive, Trace, current, peek, primitive
from . import lower_numbers as lower_numbers
from .boxes import RecordedBox
from .graph import BOOL, COMPLEX, GuardFailed, Node
from .lower import COMPILED_DTYPES, can_compile, lowerings, node_of, position_in
from .python_calls import PythonCall
from .simplify import Builder

MAX_NODES = 150_000
REACHES_DEVICE = "it moves to the GPU"


def too_large() -> str:
    return f"it takes more than {MAX_NODES:,} operations"


def is_numeric(x: Any) -> bool:
    """Whether a value can be an input, or the result of a step."""
    if type(x) is int:
        return can_compile(x)
    return type(x) in SCALAR_TYPES or (type(x) in ARRAY_TYPES and x.dtype.kind in "biufc")


def _contents(values: Sequence[Any]) -> list[tuple[Any, bytes]]:
    return [(x, x.tobytes()) for x in values if type(x) in ARRAY_TYPES and is_writeable(x)]


def _changed(contents: list[tuple[Any, bytes]]) -> bool:
    return any(array.tobytes() != before for array, before in contents)


def _may_be_dropped(op: Primitive, operands: Sequence[Any]) -> bool:
    """Whether no data can make a call raise, as indices, masks and Python's own numbers can."""
    if op.rules not in lowerings and op is not core.cumsum:
        return False
    return all(type(x) not in PYTHON_DTYPES and x.dtype.kind in "fc" for x in operands)


def _is_harmless(op: Primitive) -> bool:
    """Whether a call does nothing worse than raise, whatever its operands hold."""
    is_ufunc = isinstance(op.fun, np.ufunc)
    return is_ufunc or op.rules in lowerings or op in (core.cumsum, position_in, _require_bits)


@primitive
def _require_bits(x: Any, bits: bytes) -> None:
    if np.asarray(download(x)).tobytes() != bits:
        raise GuardFailed


def warnings_raise() -> bool:
    """Whether one of NumPy's floating-point warnings may become an error."""
    for action, message, category, module, line in warnings.filters:
        if issubclass(RuntimeWarning, category) and (
            action == "error" or not (message or module or line)
        ):
            return action == "error"
    return False


class RecordTrace(Trace):
    differentiates = False

    def __init__(self, for_device: bool) -> None:
        super().__init__()
        self.graph = Builder(for_device)
        self.failure = ""  # why the function cannot be compiled; it then runs on, unrecorded
        self._errstate, self._warnings_raise = np.geterr(), warnings_raise()
        self._uses = 0  # of boxes, to notice one that a primitive reaches through a closure
        self._escaped: list[tuple[Any, bytes]] = []  # arrays that other code holds, as they were

    def give_up(self, reason: str) -> None:
        self.failure = self.failure or reason
        self.graph = Builder()

    def input(self, value: Any, position: int) -> Box:
        node = self.graph.add("input", (), shape_of(value), dtype_of(value), position)
        return self._boxed(value, node)

    def stays_on_host(self, value: Any) -> bool:
        """In a program for the GPU, nothing that the host computes is compiled."""
        return self.graph.for_device and not on_device(value)

    def _boxed(self, value: Any, node: Node) -> Box:
        if self.stays_on_host(value):
            self.graph.on_host.add(node)
        return RecordedBox(value, self, node)

    def process(self, op: Primitive, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        self._uses += 1
        args = [current(arg) for arg in args]
        values = [arg._value if self.owns(arg) else arg for arg in args]
        if any(isinstance(value, Box) for value in values):
            self.give_up("it uses a value that another thread is differentiating")
        if self.failure:
            return op(*values, **kwargs)
        if op.expansion is not None and op.rules not in lowerings:
            return op.expansion(*args, **kwargs)
        if kwargs.get("in_place") and not self.owns(args[0]):
            args[0] = args[0].copy()  # as it is before the write
        ans = self._evaluate(op, values, kwargs)
        self._check_state(ans)
        if not self.failure and (box := self._lowered(op, ans, args, kwargs)) is not None:
            return box
        return self._call(op, args, values, kwargs, ans)

    def can_compile(self, x: Value) -> bool:
        is_complex = getattr(x, "dtype", None) == COMPLEX or type(x) is complex
        return can_compile(x) and not (self.graph.for_device and is_complex)

    def _lowered(self, op: Primitive, ans: Value, args: Arguments, kwargs: Keywords) -> Value:
        """The box of the answer, or None if the step stays a call of Python."""
        if op.rules not in lowerings or not is_numeric(ans) or self.stays_on_host(ans):
            return None
        if not all(map(self.can_compile, (ans, *args))):
            return None
        node = lowerings[op.rules](self.graph, ans, *args, **kwargs)
        return None if node is None else RecordedBox(ans, self, node)

    def _evaluate(self, op: Primitive, values: list[Any], kwargs: dict[str, Any]) -> Any:
        try:
            return self._watched(op, values, kwargs)
        except Exception:
            self.give_up(f"it catches an error from {op.name}")  # which other data might not raise
            raise

    def _watched(self, op: Primitive, values: list[Any], kwargs: dict[str, Any]) -> Any:
        """Run one step, and notice if it does more than turn its arguments into an answer."""
        uses = self._uses
        watched = [] if op.rules in lowerings else _contents(values)
        ans = op.kernel(*values, **kwargs)
        if self._uses != uses:
            self.give_up(f"{op.name} reaches an argument through a closure")
        if _changed(watched):
            self.give_up(f"{op.name} writes into an array")
        return ans

    def overwrite(self, box: Box, value: Value) -> None:
        self.give_up("a function with a rule of its own writes into an array")

    def check_escaped(self) -> None:
        """A write through ``out=`` and the like changes a value, but not its node."""
        if _changed(self._escaped):
            self.give_up("it writes into an array that depends on its arguments")
        self._escaped = []

    def _check_state(self, ans: Any) -> None:
        if DEVICE_TYPES and not self.graph.for_device and any(map(on_device, leaves_of(ans))):
            self.give_up(REACHES_DEVICE)
        if self.graph.size > MAX_NODES:
            self.give_up(too_large())
        errstate = np.geterr()
        if errstate != self._errstate and "raise" in errstate.values():
            self.give_up("it asks NumPy to raise on floating-point errors")
        if not self._warnings_raise and warnings_raise():
            self.give_up("it turns warnings into errors")

    def settle(self, box: Box | None = None) -> None:
        """An integer in a text may name a key or an attribute, unless the text is only shown."""
        is_whole = isinstance(box, RecordedBox) and box.dtype.kind in "biu" and not box.shape
        if is_whole and not self.ended and not only_shows(found_here("")[0].step):
            self.escape(box, "Text", "")  # type: ignore[arg-type]

    def _call(
        self, op: Primitive, args: list[Any], values: list[Any], kwargs: Any, ans: Any
    ) -> Any:
        leaves, structure = flatten(ans)
        if not all(leaf is None or is_numeric(leaf) for leaf in leaves):
            self.give_up(f"{op.name} returns something other than numbers")
        if any(callable(x) and not isinstance(x, type) for x in (*values, *kwargs.values())):
            self.give_up(f"{op.name} calls back into Python")  # a closure may hold recorded values
        if self.failure:
            return ans
        graph, traced = self.graph, [i for i, arg in enumerate(args) if self.owns(arg)]
        kept = [x._value if self.owns(x) else map_leaves(graph.snapshots.take, x) for x in args]
        kwargs = map_leaves(graph.snapshots.take, kwargs)
        if op is core.scatter:
            kwargs["in_place"] = False
        step = PythonCall(op.name, op.kernel, (kept, kwargs), traced, ans, _is_harmless(op))
        call = graph.add("call", [self._operand(args[i]) for i in traced], (), None, step)
        if all(map(self.stays_on_host, leaves or [None])):
            graph.on_host.add(call)
        if not _may_be_dropped(op, [values[i] for i in traced]):
            graph.region.effects.append(call)  # its errors and the shapes of its results matter too
        boxes = list(leaves)
        for i, x in enumerate(leaves):
            if x is not None:
                node = graph.add("result", [call], shape_of(x), dtype_of(x), i)
                boxes[i] = self._boxed(x, node)
        return unflatten(structure, boxes)

    def _operand(self, box: RecordedBox) -> Node:
        """A number that was moved to the device gets there through a kernel, with no transfer."""
        node = node_of(self.graph, box)
        return (
            self.graph.copy(node) if node.source in self.graph.on_host and on_device(box) else node
        )

    def escape(self, box: Box, action: str, fix: str) -> Any:
        self._uses += 1
        value = box._value
        if not self.failure:
            self._escaped += _contents([value])
            self._guard(box, np.array(download(peek(value))))
        return value

    def _guard(self, box: Any, value: Any) -> None:
        graph = self.graph
        # == would confuse the two zeros, and never accept a NaN.
        comparable = value.dtype.kind in "biu" or (
            value.dtype.kind == "f" and np.all(abs(value) > 0)
        )
        if self.stays_on_host(box) or value.dtype not in COMPILED_DTYPES or not comparable:
            _require_bits(box, value.tobytes())
        elif value.dtype == BOOL and value.all():
            graph.guard(node_of(graph, box))
        else:
            graph.guard(graph.apply("equal", BOOL, node_of(graph, box), node_of(graph, value)))
