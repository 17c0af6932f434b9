"""Makes the nodes of a graph, each in the simplest form that computes the same.

No rewrite changes a NaN or an infinity, so ``x * 0`` and ``x - x`` stay. Only `scale` may drop a
factor, since a zero tangent is zero whatever the partial is.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..numpy.arrays import Array, Shape, compact
from ..numpy.devices import download, on_device
from ..numpy.snapshots import Snapshots
from .bounds import Bounds, bounds_of
from .elementwise import ELEMENTWISE
from .graph import BOOL, DOUBLE, Graph, Node, Region
from .views import View

_LONGEST_PRODUCT = 16  # a power up to this is multiplied out
_CACHED_BYTES = 1 << 15  # a constant of this size fits into the processor's first cache


class _Constants(Snapshots):
    """A recording may wait for the device, so it shares the copies of device arrays too."""

    def _is_worth_sharing(self, x: Array) -> bool:
        return x.size > 1 if on_device(x) else super()._is_worth_sharing(x)


class Builder(Graph):
    def __init__(self, for_device: bool = False) -> None:
        super().__init__()
        self.for_device = for_device
        self.on_host: set[Node] = set()  # of such a graph: the host's inputs, calls and results
        self.snapshots = _Constants()
        self.recalled: dict[tuple[Region, Node], Node] = {}  # see `residuals`
        self.second_runs: dict[tuple[Region, Region], dict[Node, Node]] = {}
        self.shallowest_use = 0
        self.unchanging: dict[int, tuple[Array, Node]] = {}
        self.bounds: dict[Node, Bounds] = {}

    def use(self, node: Node) -> Node:
        """Note that the current region needs a recorded value."""
        self.shallowest_use = min(self.shallowest_use, node.region.depth)
        return node

    def bounds_of(self, node: Node) -> Bounds:
        return bounds_of(node, self.bounds)

    def literal(self, value: Any, shape: Shape, dtype: Any) -> Node:
        scalar = dtype.type(value)
        bits = scalar.tobytes()  # 0.0 is not -0.0
        return self.add("literal", (), shape, dtype, scalar, key=bits)

    def zero(self, shape: Shape, dtype: Any) -> Node:
        return self.add("zero", (), shape, dtype, dtype.type(0))

    def hold_still(self, array: Array) -> None:
        """It cannot change until `unchanging` is cleared, so it need not be compared at each use."""
        self.unchanging[id(array)] = array, self.constant(array)

    def constant(self, array: Array) -> Node:
        if id(array) in self.unchanging:
            return self.unchanging[id(array)][1]
        entries = compact(array)
        if entries.size <= 1 or _all_alike(entries):
            value = download(entries[(0,) * array.ndim]) if entries.size else 0
            return self.literal(value, array.shape, array.dtype)
        if _is_large_toeplitz(entries):
            return self.broadcast(self._from_diagonals(entries), array.shape)
        kept = self.snapshots.take(entries)
        key = kept.tobytes() if kept.nbytes <= 2048 else id(kept)
        return self.broadcast(
            self.add("constant", (), kept.shape, kept.dtype, kept, key), array.shape
        )

    def _from_diagonals(self, matrix: Array) -> Node:
        """A Jacobian starts from the identity. As a view of one vector, that stays in the cache."""
        rows, columns = matrix.shape
        diagonals = self.constant(np.concatenate([matrix[:0:-1, 0], matrix[0]]))
        view = View.of_axes(rows - 1, [(rows, -1, 0), (columns, 1, 0)])
        return self.viewed(diagonals, lambda _: view)

    # ----- Views -----

    def viewed(self, x: Node, change: Callable[[View], View | None]) -> Node:
        view = change(x.view)
        if view is None:
            return self.viewed(self.copy(x), change)
        if x.is_uniform or 0 in view.shape:
            return self._uniform_like(x, view.shape)
        if view == x.source.view:
            return x.source
        return self.add("view", [x.source], view.shape, x.dtype, view)

    def _uniform_like(self, x: Node, shape: Shape) -> Node:
        return (
            self.literal(x.attr, shape, x.dtype) if x.op == "literal" else self.zero(shape, x.dtype)
        )

    def broadcast(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.viewed(x, lambda view: view.broadcast(shape))

    def reshape(self, x: Node, shape: Shape) -> Node:
        return x if x.shape == shape else self.viewed(x, lambda view: view.reshaped(shape))

    def copy(self, x: Node, key: Any = None) -> Node:
        return self.add("copy", [x], x.shape, x.dtype, key=key)

    # ----- Arithmetic -----

    def cast(self, x: Node, dtype: Any) -> Node:
        if x.dtype == dtype:
            return x
        if dtype == BOOL:
            return self.apply("not_equal", BOOL, x, self.literal(0, (), x.dtype))
        if x.dtype.kind == "c":
            return self.cast(self.apply("real", DOUBLE, x), dtype)
        if x.dtype == BOOL:  # a selection vectorises where a conversion may not
            return self.apply("where", dtype, x, *[self.literal(k, (), dtype) for k in (1, 0)])
        return self.zero(x.shape, dtype) if x.op == "zero" else self.apply("cast", dtype, x)

    def apply(self, op: str, dtype: Any, *operands: Node) -> Node:
        """An elementwise operation on operands that broadcast together."""
        shape = operands[0].shape
        if any(x.shape != shape for x in operands):
            shape = np.broadcast_shapes(*[x.shape for x in operands])
        if 0 in shape:
            return self.zero(shape, dtype)
        if any(x.is_uniform for x in operands):
            simpler = self._with_known_operand(op, dtype, *operands)
            if simpler is not None:
                return self.broadcast(simpler, shape)
        return self.add(op, [self._spread(x, shape) for x in operands], shape, dtype)

    def _spread(self, x: Node, shape: Shape) -> Node:
        if x.op == "cast" and x.inputs[0] in self.on_host:  # in the loop, it saves a launch
            return self.add("cast", [self.broadcast(x.inputs[0], shape)], shape, x.dtype)
        return self.broadcast(x, shape)

    def _with_known_operand(self, op: str, dtype: Any, *operands: Node) -> Node | None:
        x, y = operands[0], operands[-1]
        first, last = (node.attr if node.is_uniform else None for node in (x, y))
        if op in ("scale", "scale_either"):
            if first == 0 or (last == 0 and op == "scale_either"):
                return self.zero((), dtype)
            known = first if op == "scale_either" and last is None else last
            if known is not None and np.isfinite(known) and known != 0:
                return self.apply("multiply", dtype, x, y)
            if op == "scale" and first is not None:
                return self.apply("multiply", dtype, x, y)
        if op in ("add", "subtract", "negative", "conjugate") and y.op == "zero":
            return x
        if op in ("real", "imag") and x.op == "zero":
            return self.zero((), dtype)
        if op in ("add", "subtract") and dtype.kind == "i" and last == 0:
            return x
        if op == "add" and dtype.kind == "i" and first == 0:
            return y
        if op in ("add", "subtract") and x.op == "zero":
            return y if op == "add" else self.apply("negative", dtype, y)
        if op == "where" and first is not None:
            return operands[1] if first else y
        if op == "where" and operands[1].op == "zero" and last == 0:
            return operands[1]
        if all(node.is_uniform for node in operands):
            with np.errstate(all="ignore"):
                value = np.asarray(ELEMENTWISE[op].evaluate(*[node.attr for node in operands]))
                return self.literal(value.astype(dtype), (), dtype)
        if dtype.kind == "c" and op != "power":  # a product with 1 + 0j turns an infinity into NaN
            return None
        if op in ("multiply", "divide") and last == 1:
            return x
        if op == "multiply" and first == 1:
            return y
        return self.power(x, last.real) if op == "power" and last is not None else None

    def power(self, x: Node, exponent: float) -> Node | None:
        if exponent == 0.5 and x.shape:  # as NumPy does for arrays
            return self.apply("sqrt", x.dtype, x)
        if not (float(exponent).is_integer() and abs(exponent) <= _LONGEST_PRODUCT):
            return None
        factor = self.apply("reciprocal", x.dtype, x) if exponent < 0 else x
        product = factor if exponent else self.literal(1, (), x.dtype)
        for bit in f"{abs(int(exponent)):b}"[1:]:
            product = self.apply("multiply", x.dtype, product, product)
            if bit == "1":
                product = self.apply("multiply", x.dtype, product, factor)
        return product

    def reduce(self, op: str, x: Node, axes: Shape) -> Node:
        shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
        if x.op == "zero" or 0 in shape:
            return self.zero(shape, x.dtype)
        if math.prod(shape) == x.size:
            return self.reshape(x, shape)
        return self.add("reduce", [x], shape, x.dtype, (op, axes))

    # ----- Moving data -----

    def gather(self, source: Node, positions: Node, view: View | None = None) -> Node:
        if source.is_uniform or positions.size == 0:
            return self._uniform_like(source, positions.shape)
        return self.add("gather", [source, positions], positions.shape, source.dtype, view)

    def join(self, pieces: list[Node], shape: Shape, axis: int) -> Node:
        filled, regions, start = [piece for piece in pieces if piece.size], [], 0
        if len(filled) <= 1:
            return filled[0] if filled else self.zero(shape, pieces[0].dtype)
        whole = View.whole(shape)
        for piece in filled:
            stop = start + piece.shape[axis]
            regions.append(whole.indexed((*[slice(None)] * axis, slice(start, stop))))
            start = stop
        return self.add("join", filled, shape, filled[0].dtype, tuple(regions))

    def write(
        self,
        base: Node,
        value: Node,
        where: View | Node,
        accumulate: bool,
        view: View | None = None,
    ) -> Node:
        """``base`` with ``value`` at a view of it, or at flat positions, which may move a view."""
        if 0 in where.shape or (accumulate and value.op == "zero"):
            return base
        is_repeated = base.op == "update" and base.attr == (where, True)
        if accumulate and is_repeated and base.region is self.region:  # one pass for both
            total = self.apply("add", base.dtype, base.inputs[1], value)
            if value.source is not base:
                return self.write(base.inputs[0], total, where, True)
        operands = [self.broadcast(value, where.shape)]
        if isinstance(where, Node):
            operands.append(where)
        # The write may happen in place, so what it reads from the base has to be read beforehand.
        operands = [self.copy(x) if x.source is base and not x.is_uniform else x for x in operands]
        if isinstance(where, Node):
            return self.add(
                "scatter", [base, *operands], base.shape, base.dtype, (accumulate, view)
            )
        return self.add("update", [base, *operands], base.shape, base.dtype, (where, accumulate))

    def guard(self, condition: Node) -> None:
        if condition.size and not (condition.is_uniform and condition.attr):
            self.region.effects.append(self.add("guard", [condition], condition.shape, BOOL))


def _all_alike(array: Array) -> bool:
    if array.dtype.kind == "c":
        return _all_alike(array.real) and _all_alike(array.imag)
    bits = array.view(f"u{array.itemsize}")
    first, last = bits[(0,) * bits.ndim], bits[(-1,) * bits.ndim]
    return bool(first == last and (bits == first).all())


def _is_large_toeplitz(array: Array) -> bool:
    """Whether it is a real matrix in which each diagonal holds one number."""
    if array.ndim != 2 or array.nbytes <= _CACHED_BYTES or 1 in array.shape:
        return False
    if array.dtype.kind == "c":
        return False
    bits = array.view(f"u{array.itemsize}")
    return all((part[1:, 1:] == part[:-1, :-1]).all() for part in (bits[:2], bits))  # mostly quick
