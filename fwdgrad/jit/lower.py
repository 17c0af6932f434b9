"""How each primitive becomes nodes. A rule that returns None leaves the primitive to NumPy."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..definitions import as_primitive
from ..numpy import linear_core as core
from ..numpy import numpy_jvps as table
from ..numpy.arrays import PYTHON_DTYPES, Array, Shape, dtype_of, shape_of
from ..numpy.devices import ARRAY_TYPES, download, is_array, on_device, upload
from ..numpy.indexing import Index, coordinates, is_basic, may_repeat, without_ellipsis
from ..rule_types import Rules, Value
from ..tracer import Box, Primitive, peek, primitive
from .block_writes import write_block
from .bounds import Bounds
from .boxes import RampBox, RecordedBox
from .graph import BOOL, COMPLEX, DOUBLE, INDEX, Node
from .residuals import visible
from .simplify import Builder
from .views import View

COMPILED_DTYPES = {BOOL, np.dtype(np.int32), INDEX, np.dtype(np.float32), DOUBLE, COMPLEX}
_SMALL_PRODUCT = 1024  # multiplications; beyond that BLAS is worth a call
_SMALL_IN_LOOP = 16384  # where that call has to come back from C
_REWRITTEN = ("update", "scatter", "carried", "outcome")  # arrays that may be overwritten in place

Rule = Callable[..., Node | None]  # (graph, ans, *args, **kwargs)

lowerings: dict[Rules, Rule] = {}  # by the rules of a primitive, which all its spellings share


def lowers(*ops: Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for op in ops:
            lowerings[op.rules] = rule
        return rule

    return register


def node_of(graph: Builder, x: Value, dtype: Any = None) -> Node:
    """The node of a recorded value, or a new one for a constant."""
    if isinstance(x, RecordedBox):
        node = graph.use(visible(graph, x._graph_node))
        return node if dtype is None else graph.cast(node, dtype)
    with np.errstate(all="ignore"):
        if is_array(x):
            return graph.cast(graph.constant(x), dtype or x.dtype)
        return graph.literal(x, (), dtype or dtype_of(x))


@lowers(upload)
def _upload(graph: Builder, ans: Array, x: Value) -> Node | None:
    return x._graph_node if ans.size == 1 else None  # a kernel takes one number as a parameter


# ----- Reductions -----


def _reduction(op: str, graph: Builder, ans: Array, x: Array, axes: Shape, keepdims: bool) -> Any:
    dtype = dtype_of(ans)
    if 0 in shape_of(x) or dtype.kind not in {"add": "ifc", "multiply": "fc"}.get(op, "f"):
        return None
    # NumPy sums pairwise; a wider running sum is as accurate.
    running = DOUBLE if op == "add" and dtype.kind == "f" else dtype
    total = graph.reduce(op, node_of(graph, x, running), axes)
    return graph.reshape(graph.cast(total, dtype), shape_of(ans))


for _op, _name in [
    (core.reduce_sum, "add"),
    (table.reduce_prod, "multiply"),
    (table.reduce_max, "maximum"),
    (table.reduce_min, "minimum"),
]:
    lowers(_op)(functools.partial(_reduction, _name))


def _all_or_any(
    is_all: bool, graph: Builder, ans: Array, x: Array, *axis: object, **options: object
) -> Node | None:
    if axis or options or not x.size:
        return None
    marks = graph.cast(node_of(graph, x, BOOL), INDEX)
    count = graph.reduce("add", marks, tuple(range(x.ndim)))
    return graph.apply("greater", BOOL, count, graph.literal((x.size - 1) * is_all, (), INDEX))


lowers(as_primitive(np.all))(functools.partial(_all_or_any, True))
lowers(as_primitive(np.any))(functools.partial(_all_or_any, False))


@lowers(core.matmul)
def _matmul(graph: Builder, ans: Array, a: Array, b: Array) -> Node | None:
    dtype, terms = ans.dtype, a.shape[-1]
    limit = _SMALL_PRODUCT if graph.region is graph.root else _SMALL_IN_LOOP
    if dtype.kind not in "fc" or not 0 < ans.size * terms <= limit:
        return None
    left, right = node_of(graph, a, dtype), node_of(graph, b, dtype)
    if b.ndim > 1:  # line up as (..., row, term, column)
        left = graph.reshape(left, (*a.shape, 1))
        right = graph.reshape(right, (*b.shape[:-2], *[1] * (a.ndim > 1), *b.shape[-2:]))
    products = graph.apply("multiply", dtype, left, right)
    return graph.reduce("add", products, (len(products.shape) - min(b.ndim, 2),))


# ----- Moving data -----


@lowers(core.reshape)
def _reshape(graph: Builder, ans: Array, x: Value, shape: Shape) -> Node:
    return graph.reshape(node_of(graph, x), shape_of(ans))


@lowers(core.broadcast_to)
def _broadcast_to(graph: Builder, ans: Array, x: Value, shape: Shape) -> Node:
    return graph.broadcast(node_of(graph, x), shape)


@lowers(core.transpose)
def _transpose(graph: Builder, ans: Array, x: Value, axes: Shape) -> Node:
    return graph.viewed(node_of(graph, x), lambda view: view.transposed(axes))


@lowers(core.roll)
def _roll(graph: Builder, ans: Array, x: Value, shift: int, axis: int) -> Node:
    return graph.viewed(node_of(graph, x), lambda view: view.rolled(shift, axis))


@lowers(core.concatenate)
def _concatenate(graph: Builder, ans: Array, *arrays: Array, axis: int) -> Node:
    return graph.join([node_of(graph, x, ans.dtype) for x in arrays], ans.shape, axis)


@lowers(core.stack)
def _stack(graph: Builder, ans: Array, *arrays: Array) -> Node:
    rows = [graph.reshape(node_of(graph, x, ans.dtype), (1, *ans.shape[1:])) for x in arrays]
    return graph.join(rows, ans.shape, 0)


def _positions(graph: Builder, index: tuple[Any, ...], view: View) -> Node:
    """Where the indexed elements of an unrolled view lie."""
    along_axes, shape = coordinates(index, view.shape)
    total = graph.literal(view.offset, (), INDEX)
    for along, (n, stride, _) in zip(along_axes, view.axes):
        if isinstance(along, Box):
            i = (_wrapped_index if graph.for_device else _checked_index)(graph, along, n)
            step = graph.apply("multiply", INDEX, i, graph.literal(stride, (), INDEX))
        else:
            step = graph.constant(
                np.asarray(np.asarray(download(along), INDEX) % max(n, 1) * stride)
            )
        total = graph.apply("add", INDEX, total, step)
    return graph.broadcast(total, shape)


@primitive
def position_in(i: Any, n: int) -> int:
    return range(n)[i]


def _wrapped_index(graph: Builder, index: Array, n: int) -> Node:
    """As in CuPy: an array of indices wraps around, and the host checks a plain integer."""
    if not is_array(peek(index)):
        return node_of(graph, position_in(index, n))
    return graph.apply("wrap", INDEX, node_of(graph, index, INDEX), graph.literal(n, (), INDEX))


def _checked_index(graph: Builder, index: Value, n: int) -> Node:
    """A traced index, counted from the start, with a guard that it is in ``range(n)``."""
    return _within(graph, node_of(graph, index, INDEX), 0, n, wraps=True)


def _within(graph: Builder, i: Node, low: int, stop: int, wraps: bool = False) -> Node:
    """``i``, with a guard that it is in ``range(low, stop)``."""
    if graph.bounds_of(i).within(low, stop - 1):
        return i
    first, end = graph.literal(low, (), INDEX), graph.literal(stop, (), INDEX)
    if wraps and graph.bounds_of(i).low < 0:
        from_end = graph.apply("less", BOOL, i, first)
        i = graph.apply("where", INDEX, from_end, graph.apply("add", INDEX, i, end), i)
    not_before = graph.apply("greater_equal", BOOL, i, first)
    inside = graph.apply("bitwise_and", BOOL, not_before, graph.apply("less", BOOL, i, end))
    graph.guard(inside)
    safe = graph.apply("where", INDEX, inside, i, first)  # a kernel runs on after a failed guard
    graph.bounds[safe] = Bounds(low, stop - 1)
    return safe


def _moving_view(graph: Builder, index: Index, whole: View) -> tuple[Node, View] | None:
    """For an index that is basic but for where it starts: that position, and the view from there."""
    if graph.region is graph.root or not all(map(_is_basic_but_moving, index)):
        return None
    entries, axes = list(without_ellipsis(index, len(whole.shape))), iter(whole.axes)
    position = graph.literal(0, (), INDEX)
    for k, entry in enumerate(entries):
        n, stride, _ = (1, 0, 0) if entry is None or entry is ... else next(axes)
        if isinstance(entry, RampBox):
            span = (entry.size - 1) * entry._step + 1
            start = _within(graph, visible(graph, entry._start), 0, n - span + 1)
            entries[k] = slice(0, span, entry._step)
        elif isinstance(entry, Box):
            start, entries[k] = _checked_index(graph, entry, n), 0
        else:
            continue
        step = graph.apply("multiply", INDEX, start, graph.literal(stride, (), INDEX))
        position = graph.apply("add", INDEX, position, step)
    view = whole.indexed(tuple(entries))
    return None if view is None else (graph.broadcast(position, view.shape), view)


def _is_basic_but_moving(entry: Value) -> bool:
    if isinstance(entry, RecordedBox):
        is_integer = entry.dtype.kind == "i" and not is_array(entry._value)
        return is_integer or isinstance(entry, RampBox)
    return is_basic([entry])


@lowers(core.getitem)
def _getitem(graph: Builder, ans: Array, x: Array, *index: Any) -> Node:
    node = node_of(graph, x)
    if is_basic(index):
        part = graph.viewed(node, lambda view: view.indexed(index))
        # A view would keep the whole alive, so that the next write to it had to copy it.
        is_sliver = part.source.op in _REWRITTEN and part.source.size > max(64, 8 * part.size)
        return graph.copy(part) if is_sliver else part
    if any(node.view.shifts):
        node = graph.copy(node)
    if moving := _moving_view(graph, index, node.view):
        return graph.gather(node.source, *moving)
    return graph.gather(node.source, _positions(graph, index, node.view))


@lowers(core.scatter)
def _scatter(
    graph: Builder,
    ans: Array,
    base: Array,
    value: Array,
    *index: Any,
    accumulate: bool = False,
    **_: Any,
) -> Node | None:
    if accumulate and ans.dtype == BOOL:
        return None
    if on_device(ans) and not _any_order_will_do(ans, index, accumulate):
        return None
    whole, old, new = View.whole(ans.shape), node_of(graph, base), node_of(graph, value, ans.dtype)
    if not is_basic(index) and (moving := _moving_view(graph, index, whole)):
        return graph.write(old, new, moving[0], accumulate, moving[1])
    where: Any = whole.indexed(index) if is_basic(index) else _positions(graph, index, whole)
    is_block = all(x is ... or (type(x) is slice and x.step in (None, 1)) for x in index)
    if is_block and graph.region is graph.root:
        slices = [x for x in without_ellipsis(index, ans.ndim) if x is not ...]
        if written := write_block(graph, old, new, slices, accumulate):
            return written
    return graph.write(old, new, where, accumulate)


def _any_order_will_do(array: Array, index: tuple[Any, ...], accumulate: bool) -> bool:
    """A GPU adds floats atomically. Of several writes to one place, though, any might win."""
    if is_basic(index):
        return True
    if accumulate:
        return array.dtype.kind == "f"
    if not may_repeat(index):
        return True
    if any(isinstance(entry, Box) for entry in index) or not array.size:
        return False
    along_axes, _ = coordinates(tuple(map(download, index)), array.shape)
    places = np.ravel_multi_index(tuple(along_axes), array.shape, mode="wrap")
    return np.unique(places).size == places.size


def can_compile(x: Any) -> bool:
    """Whether an argument or answer is one that the rules above may be given."""
    value = peek(x)
    if type(value) is int:
        return -(2**63) <= value < 2**63
    if type(value) in PYTHON_DTYPES or type(value) in ARRAY_TYPES or isinstance(value, np.generic):
        return dtype_of(value) in COMPILED_DTYPES
    return isinstance(value, tuple | slice | str | np.dtype | None) or value is ...
