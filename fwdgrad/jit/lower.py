"""How each primitive becomes nodes. A rule that returns None leaves the primitive to NumPy."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..definitions import as_primitive
from ..numpy import linear_core as core
from ..numpy import numpy_jvps as table
from ..numpy.arrays import PYTHON_DTYPES, Array, Shape, dtype_of, shape_of
from ..numpy.devices import ARRAY_TYPES, download, is_array, on_device, upload
from ..numpy.indexing import coordinates, is_basic, may_repeat, without_ellipsis
from ..rule_types import Rules, Value
from ..tracer import Box, Primitive, peek, primitive
from .block_writes import write_block
from .boxes import RecordedBox
from .elementwise import UFUNCS
from .graph import BOOL, DOUBLE, INDEX, Node
from .simplify import Builder
from .views import View

COMPILED_DTYPES = {np.dtype(kind) for kind in (bool, np.int32, np.int64, np.float32, np.float64)}
_SMALL_PRODUCT = 1024  # multiplications; beyond that BLAS is worth a call

_NEVER_RAISE = {"add", "subtract", "multiply", "negative", "absolute", "tanh", "arctan"}

Rule = Callable[..., Node | None]  # (graph, ans, *args, **kwargs)

lowerings: dict[Rules, Rule] = {}  # by the rules of a primitive, which all its spellings share


def lowers(*ops: Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        for op in ops:
            lowerings[op.rules] = rule
        return rule

    return register


def node_of(graph: Builder, x: Array, dtype: Any = None) -> Node:
    """The node of a recorded value, or a new one for a constant."""
    if isinstance(x, RecordedBox):
        return x._graph_node if dtype is None else graph.cast(x._graph_node, dtype)
    with np.errstate(all="ignore"):
        if is_array(x):
            return graph.cast(graph.constant(x), dtype or x.dtype)
        return graph.literal(x, (), dtype or dtype_of(x))


# ----- Elementwise -----


def _ufunc(name: str, graph: Builder, ans: Array, *args: Array) -> Node | None:
    values = [peek(arg) for arg in args]
    if any(isinstance(x, str | None) for x in values) or _needs_exact_integers(ans, args):
        return None
    weak = [type(x) if type(x) in (int, float) else dtype_of(x) for x in values]
    *dtypes, result = getattr(np, name).resolve_dtypes((*weak, None))
    if result != dtype_of(ans):
        return None
    if any(
        dtype not in COMPILED_DTYPES or dtype.kind not in UFUNCS[name].kinds for dtype in dtypes
    ):
        return None
    if any(kind is int and dtype == np.int32 for kind, dtype in zip(weak, dtypes)):
        return None  # NumPy checks that the integer fits
    node = graph.apply(name, result, *[node_of(graph, x, dtype) for x, dtype in zip(args, dtypes)])
    if type(ans) is float and name not in _NEVER_RAISE:  # Python raises where C gives inf or NaN
        if not math.isfinite(ans):
            return None
        graph.guard(graph.apply("isfinite", BOOL, node))
    return node


def _needs_exact_integers(ans: Array, args: tuple[Array, ...]) -> bool:
    """Python's integers do not overflow, and are not rounded to be compared with a float."""
    if type(ans) is bool and any(type(peek(x)) is float for x in args):
        return any(type(peek(x)) is int and (isinstance(x, Box) or abs(x) > 2**53) for x in args)
    return type(ans) is int


for _name in UFUNCS:
    lowers(as_primitive(getattr(np, _name)))(functools.partial(_ufunc, _name))


@lowers(core.scale_primitive)
def _scale(
    graph: Builder, ans: Array, g: Array, partial: Array, either: bool = False
) -> Node | None:
    dtype = dtype_of(ans)
    if dtype.kind != "f":
        return None
    op = "scale_either" if either else "scale"
    return graph.apply(op, dtype, node_of(graph, g, dtype), node_of(graph, partial, dtype))


@lowers(core.where)
def _where(graph: Builder, ans: Array, condition: Array, x: Array, y: Array) -> Node:
    branches = [node_of(graph, branch, ans.dtype) for branch in (x, y)]
    return graph.apply("where", ans.dtype, node_of(graph, condition, BOOL), *branches)


@lowers(core.cast, core.copy, core.real, core.conjugate, as_primitive(np.positive))
def _same_numbers(graph: Builder, ans: Array, x: Array, *options: Any) -> Node:
    return node_of(graph, x, dtype_of(ans))


@lowers(upload)
def _upload(graph: Builder, ans: Array, x: Value) -> Node | None:
    return x._graph_node if ans.size == 1 else None  # a kernel takes one number as a parameter


# ----- Reductions -----


def _reduction(op: str, graph: Builder, ans: Array, x: Array, axes: Shape, keepdims: bool) -> Any:
    dtype = dtype_of(ans)
    if 0 in shape_of(x) or (op != "add" and dtype.kind != "f"):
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


@lowers(core.matmul)
def _matmul(graph: Builder, ans: Array, a: Array, b: Array) -> Node | None:
    dtype, terms = ans.dtype, a.shape[-1]
    if dtype.kind != "f" or not 0 < ans.size * terms <= _SMALL_PRODUCT:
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
    return graph.reshape(x._graph_node, shape_of(ans))


@lowers(core.broadcast_to)
def _broadcast_to(graph: Builder, ans: Array, x: Value, shape: Shape) -> Node:
    return graph.broadcast(x._graph_node, shape)


@lowers(core.transpose)
def _transpose(graph: Builder, ans: Array, x: Value, axes: Shape) -> Node:
    return graph.viewed(x._graph_node, lambda view: view.transposed(axes))


@lowers(core.roll)
def _roll(graph: Builder, ans: Array, x: Value, shift: int, axis: int) -> Node:
    return graph.viewed(x._graph_node, lambda view: view.rolled(shift, axis))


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


def _checked_index(graph: Builder, index: Array, n: int) -> Node:
    """A traced index, counted from the start, with a guard that it is in ``range(n)``."""
    i = node_of(graph, index, INDEX)
    zero, length = graph.literal(0, (), INDEX), graph.literal(n, (), INDEX)
    from_end = graph.apply("less", BOOL, i, zero)
    i = graph.apply("where", INDEX, from_end, graph.apply("add", INDEX, i, length), i)
    not_before = graph.apply("greater_equal", BOOL, i, zero)
    inside = graph.apply("bitwise_and", BOOL, not_before, graph.apply("less", BOOL, i, length))
    graph.guard(inside)
    return graph.apply("where", INDEX, inside, i, zero)  # a kernel runs on after a failed guard


@lowers(core.getitem)
def _getitem(graph: Builder, ans: Array, x: Array, *index: Any) -> Node:
    node = node_of(graph, x)
    if is_basic(index):
        return graph.viewed(node, lambda view: view.indexed(index))
    if any(node.view.shifts):
        node = graph.copy(node)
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
    where: Any = whole.indexed(index) if is_basic(index) else _positions(graph, index, whole)
    is_block = all(x is ... or (type(x) is slice and x.step in (None, 1)) for x in index)
    if is_block:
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
