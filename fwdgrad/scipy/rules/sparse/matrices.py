"""Sparse matrices with traced entries.

One is a traced vector of entries, with a constant row and column for each. No entry is dropped for
being zero, since its tangent need not be. SciPy still decides all that is not arithmetic: run on the
positions of the entries it shows where they go, and on empty matrices it gives the type or the error.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fwdgrad.mutable.calls import call_function
from fwdgrad.mutable.opening import boxes_in, opened, seen, without_class
from fwdgrad.mutable.real_arrays import real_array
from fwdgrad.mutable.subscripts import assign
from fwdgrad.numpy.arrays import Array, Casting, Order, Shape, ShapeLike
from fwdgrad.numpy.numpy_wrapper import asarray, static
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.tracer import peek

from .methods import DerivedMethods, refuse
from .products import entrywise_product, sparse_product, summed_at
from .storage import Matrix, coordinates, holds_traced

Store: TypeAlias = Callable[[Matrix, Any], None]  # writes a value into a matrix of SciPy's

_FORMATS = ("coo", "csr", "csc", "dia", "lil", "dok")
_ASSEMBLE = (
    "Collect the entries and their places in lists, and make the matrix in one call of "
    "scipy.sparse.coo_array((entries, (rows, columns))), which sums those that share a place"
)


@dataclass(init=False, repr=False, eq=False)  # a container, so that stop_gradient looks inside
class TracedSparse(DerivedMethods):
    """``like`` is an empty SciPy matrix of the class and shape that this one passes for."""

    _entries: Array
    like: Matrix = field(metadata={"static": True})
    rows: Array = field(metadata={"static": True})
    columns: Array = field(metadata={"static": True})

    __array_ufunc__ = None  # NumPy's operators then leave the work to ours
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, like: Matrix, entries: Array, rows: Array, columns: Array) -> None:
        if like.ndim != 2:
            refuse(f"a {like.ndim}-D sparse array", "Keep it 2-D, as in K[[i], :] for K[i]")
        vars(self).update(like=like, _entries=entries, rows=rows, columns=columns)

    @property
    def entries(self) -> Array:
        if self._entries.ndim != 1:
            refuse("a sparse result into a Jacobian", "Return its .toarray() or its .data")
        return seen(self._entries)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.like)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        refuse("converting a sparse matrix")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "like":
            raise AttributeError(name)
        if name in ("shape", "ndim", "format", "get_shape", "getformat"):
            return getattr(self.like, name)
        if name.startswith("to") and name[2:] in _FORMATS:
            usual = Parameters(getattr(self.like, name)).by_name((), {}, defaults=True)["copy"]
            return lambda copy=usual: self.asformat(name[2:], copy)
        getattr(self.like, name)  # SciPy's error, if it has no such thing either
        if name == "data" and self.format in ("coo", "csr", "csc"):
            return self.entries
        if name == "coords":
            return self.row, self.col
        if name in ("getnnz", "has_sorted_indices", "has_canonical_format"):
            return getattr(self._maker()(np.ones(self.nnz)), name)
        if name in ("row", "col", "indices", "indptr"):
            places = getattr(self._compressed() if name[0] == "i" else self._places(), name).copy()
            places.flags.writeable = False  # a write would not reach us
            return places
        refuse(f"the attribute .{name} of a sparse matrix with traced entries")

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "data" or np.shape(value) != self.data.shape:
            refuse(f"setting .{name} of a sparse matrix with traced entries", _ASSEMBLE)
        vars(self)["_entries"] = dense(value)

    def __repr__(self) -> str:
        return f"<traced {type(self.like).__name__} of shape {self.shape}, {self.nnz} entries>"

    def flat_places(self, order: Any = "C") -> Array:
        return np.ravel_multi_index((self.rows, self.columns), self.shape, order=order)

    def _places(self) -> Matrix:
        return sparse.coo_array((np.ones(self.nnz), (self.rows, self.columns)), self.shape)

    def _compressed(self) -> Matrix:
        lines, stored = (self.rows, self.columns)[:: 1 if self.format == "csr" else -1]
        indptr = np.searchsorted(lines, np.arange(len(self.like.indptr)))
        return type(self.like)((np.ones(self.nnz), stored, indptr), self.shape)

    def _maker(self) -> Callable[[Array], Matrix]:
        """For jit: what makes the real matrix from other values of the entries."""
        kind, shape = type(self.like), self.shape
        if self.format not in ("csr", "csc"):
            places = self.rows, self.columns
            return lambda data: kind(sparse.coo_array((data, places), shape, copy=True))
        own = self._compressed()
        return lambda data: kind((data, own.indices.copy(), own.indptr.copy()), shape)

    def with_entries(self, entries: Array) -> TracedSparse:
        return TracedSparse(self.like, entries, self.rows, self.columns)

    def summed(self, like: Matrix) -> TracedSparse:
        """With one entry for each place, in the order in which ``like`` stores them."""
        order: Any = "F" if like.format == "csc" else "C"
        flat, places = np.unique(self.flat_places(order), return_inverse=True)
        entries = summed_at(self.entries, places, len(flat))
        return TracedSparse(like, entries, *np.unravel_index(flat, self.shape, order))

    def asformat(self, format: str | None, copy: bool = False) -> TracedSparse:
        if format in (None, self.format):
            return self.copy() if copy else self
        like = self.like.asformat(format)
        if format == "coo":
            shares = self.format in ("csr", "csc", "bsr") and not copy
            entries = self.entries if shares else self.entries.copy()
            return TracedSparse(like, entries, self.rows, self.columns)
        return self.summed(like)

    def sum_duplicates(self) -> None:
        vars(self).update(vars(self.summed(self.like)))

    def sort_indices(self) -> None:
        if not self.has_sorted_indices:
            self.sum_duplicates()

    def eliminate_zeros(self) -> None:
        """They stay, since they may have a tangent."""

    def copy(self) -> TracedSparse:
        return self.with_entries(self.entries.copy())

    def astype(
        self, dtype: DTypeLike, casting: Casting = "unsafe", copy: bool = True
    ) -> TracedSparse:
        if not copy and self.dtype == dtype:
            return self
        return self.with_entries(self.entries.astype(dtype, casting=casting, copy=copy))

    def transpose(self, axes: Shape | None = None, copy: bool = False) -> TracedSparse:
        shares = self.format in ("coo", "csr", "csc") and not copy
        entries = self.entries if shares else self.entries.copy()
        return TracedSparse(self.like.transpose(axes), entries, self.columns, self.rows)

    def toarray(self, order: Any = None, out: Array | None = None) -> Array:
        if out is not None:
            refuse("toarray with out=", "Use the array that it returns")
        order = order or ("F" if self.format == "csc" else "C")
        whole = summed_at(self.entries, self.flat_places(order), self.shape[0] * self.shape[1])
        return whole.reshape(self.shape, order=order)

    def todense(self, order: Order | None = None, out: Array | None = None) -> Array:
        return _dense_like(self, self.toarray(order, out))

    def diagonal(self, k: int = 0) -> Array:
        (on,) = np.nonzero(self.columns - self.rows == k)
        places = np.minimum(self.rows, self.columns)[on]
        return summed_at(self.entries[on], places, len(self.like.diagonal(k)))

    def trace(self, offset: int = 0) -> Array:
        return self.diagonal(offset).sum()

    def sum(
        self, axis: Any = None, dtype: DTypeLike | None = None, out: Array | None = None
    ) -> Array:
        if out is not None:
            refuse("a sparse sum with out=", "Use the array that it returns")
        entries, total = self.entries.astype(dtype or self.dtype), self.like.sum(axis)
        if not np.ndim(total):
            return entries.sum()
        sums = summed_at(entries, self.rows if np.ravel(axis)[0] % 2 else self.columns, total.size)
        return _dense_like(self, sums.reshape(total.shape))

    def mean(self, axis: int | None = None, dtype: DTypeLike | None = None) -> Array:
        count = self.shape[0] * self.shape[1] if axis is None else self.shape[axis]
        return self.with_entries(self.entries / count).sum(axis, dtype)

    def __getitem__(self, index: object) -> Any:
        index = static(opened(index), "an index")
        return rearranged(lambda matrix: matrix[index], self)

    def getrow(self, i: int) -> TracedSparse:
        return rearranged(lambda matrix: matrix.getrow(i), self)

    def getcol(self, j: int) -> TracedSparse:
        return rearranged(lambda matrix: matrix.getcol(j), self)

    def reshape(self, *shape: ShapeLike, order: Order = "C", copy: bool = False) -> TracedSparse:
        return rearranged(lambda matrix: matrix.reshape(*shape, order=order), self)

    def __setitem__(self, index: object, value: object) -> None:
        index = static(opened(index), "an index")
        self.write(lambda target, numbers: operator.setitem(target, index, numbers), value)

    def setdiag(self, values: object, k: int = 0) -> None:
        self.write(lambda target, numbers: target.setdiag(numbers, k), values)

    def write(self, store: Store, value: object) -> None:
        """As in SciPy, compressed entries that have room for it stay shared with other matrices."""
        numbering, places = Numbering(), self.flat_places()
        if len(np.unique(places)) < self.nnz:
            self.sum_duplicates()
            places = self.flat_places()
        own = np.arange(-self.nnz, 0)  # below the positions of the new values
        target = self._maker()(own.astype(float))
        store(target, numbering.positions(value))
        found, values = as_traced(target), numbering.entries().astype(self.dtype)
        (on,) = np.nonzero(found.entries)
        numbers = found.entries[on].astype(np.intp)
        _, old, new = np.intersect1d(places, found.flat_places()[on], return_indices=True)
        if self.format in ("csr", "csc") and len(old) == len(on):
            wanted = np.zeros_like(own)
            wanted[old] = numbers[new]
            (changed,) = np.nonzero(wanted != own)
            assign(self.entries, changed, values[wanted[changed]], "in a sparse matrix")
        else:
            entries = np.concatenate([values, self.entries])[numbers]
            vars(self).update(_entries=entries, rows=found.rows[on], columns=found.columns[on])

    def __copy__(self) -> TracedSparse:
        return self.with_entries(self.entries)

    def __deepcopy__(self, memo: dict[int, object]) -> TracedSparse:
        return self.copy()

    def multiply(self, other: object) -> TracedSparse:
        return _scaled(self, other, lambda a, b: a.multiply(b))

    def _operation(self, name: str, left: object, right: object) -> Any:
        return operation(name, left, right)

    def __imul__(self, other: object) -> TracedSparse:
        return self._scale_in_place(operator.imul, other)

    def __itruediv__(self, other: object) -> TracedSparse:
        return self._scale_in_place(operator.itruediv, other)

    def _scale_in_place(self, op: Callable[[Array, Array], Array], other: Any) -> TracedSparse:
        if sparse.issparse(other) or np.ndim(other):
            return NotImplemented
        vars(self)["_entries"] = op(self.entries, other)
        return self


def is_traced(x: Any) -> bool:
    """Whether it is traced, or is a list or tuple with something traced in it."""
    if type(x) in (list, tuple):
        return any(map(is_traced, x))
    if type(x) is TracedSparse:
        return True
    return holds_traced(x) if sparse.issparse(x) else bool(boxes_in([x]))


def _dense_like(matrix: Matrix, x: Array) -> Array:
    """The older classes, such as `csr_matrix`, give an `np.matrix` where the others give an array."""
    return real_array(x).view(np.matrix) if isinstance(matrix, sparse.spmatrix) else x


def dense(x: Any) -> Array:
    if type(x) is np.matrix:
        return without_class(x)
    return call_function(np.asarray, (x,), {}) if type(x) in (list, tuple) else asarray(x)


def as_traced(matrix: Any) -> TracedSparse:
    if type(matrix) is TracedSparse:
        return matrix
    if holds_traced(matrix):
        if matrix.ndim != 2:
            refuse(f"a {matrix.ndim}-D sparse array", "Keep it 2-D")
        return TracedSparse(type(matrix)(matrix.shape), *coordinates(matrix))
    coo = matrix.tocoo()
    return TracedSparse(type(matrix)(matrix.shape), coo.data.copy(), coo.row.copy(), coo.col.copy())


class Numbering:
    """Stands positions in for entries, so that SciPy can move them. Position 0 is a constant zero."""

    def __init__(self) -> None:
        self._parts, self._count = [np.zeros(1, bool)], 1

    def positions(self, x: Any) -> Any:
        """For a matrix, an array or a number, or for nested lists of them."""
        if x is None or type(x) in (list, tuple):
            return x and [self.positions(part) for part in x]
        x = as_traced(x) if sparse.issparse(x) else dense(x)
        x = x.summed(x.like) if type(x) is TracedSparse else x
        self._parts.append(x.entries if type(x) is TracedSparse else x.reshape(-1))
        numbers = np.arange(self._count, self._count + self._parts[-1].size, dtype=float)
        self._count += len(numbers)
        if type(x) is TracedSparse:
            return type(x.like)(sparse.coo_array((numbers, (x.rows, x.columns)), x.shape))
        return (numbers.reshape(x.shape) * (1 if is_traced(x) else opened(x) != 0))[()]

    def entries(self) -> Array:
        return np.concatenate(self._parts)


def rearranged(fun: Callable[[Any], Any], source: object) -> Any:
    """``fun(source)``, where ``fun`` only rearranges numbers, which may be in nested lists."""
    numbering = Numbering()
    result = fun(numbering.positions(source))
    entries = numbering.entries()
    if isinstance(result, np.matrix):
        return real_array(entries[np.asarray(result, np.intp)]).view(np.matrix)
    if not sparse.issparse(result):
        return entries[np.asarray(result, np.intp)[()]]
    found = as_traced(result)
    (on,) = np.nonzero(found.entries)
    chosen = entries[found.entries[on].astype(np.intp)]
    return TracedSparse(found.like, chosen, found.rows[on], found.columns[on])


# ----- Operators -----


def operation(name: str, left: Any, right: Any) -> Any:
    """An operator with a sparse matrix on one side at least, and something traced."""
    left, right = (dense(x) if type(x) in (list, tuple) else x for x in (left, right))
    left, right = (
        as_traced(x) if sparse.issparse(x) and is_traced(x) else x for x in (left, right)
    )
    is_left = sparse.issparse(left)
    matrix, other = (left, right) if is_left else (right, left)
    if not sparse.issparse(matrix):
        return NotImplemented  # another library's
    is_scalar = not sparse.issparse(other) and not np.ndim(other)
    op = getattr(operator, f"__{name}__", None)
    if isinstance(other, np.matrix):
        sides = (matrix, dense(other))[:: 1 if is_left else -1]
        is_product = name == "mul" and (isinstance(matrix, sparse.spmatrix) or not is_left)
        result = operation("matmul" if is_product else name, *sides)
        return result if sparse.issparse(result) else real_array(result).view(np.matrix)
    if name in ("add", "sub"):
        return _added(op, left, right, is_scalar)
    if name == "matmul" and is_scalar:
        raise ValueError("A scalar has no matrix product. Use * instead.")
    if name == "matmul" or (
        name == "mul" and isinstance(matrix, sparse.spmatrix) and not is_scalar
    ):
        if sparse.issparse(other):
            return _sparse_times_sparse(left, right)
        return _times_dense(matrix, other, is_left)
    if name == "mul":
        return _scaled(as_traced(matrix), other, operator.mul)
    if name == "truediv" and is_left and is_scalar:
        dtype = (_example(matrix) / _example(other)).dtype
        return _scaled(as_traced(matrix).astype(dtype), 1 / other, operator.mul)
    if name == "pow" and is_left and is_scalar and isinstance(matrix, sparse.sparray):
        return as_traced(matrix).power(other)
    if name == "pow" and is_left and isinstance(other, int | np.integer) and other > 0:
        return functools.reduce(operator.matmul, [matrix.copy()] * other)
    refuse(f"the operator {name} with a sparse matrix")


def _added(op: Any, left: Any, right: Any, with_scalar: bool) -> Any:
    if sparse.issparse(left) and sparse.issparse(right):
        like, a, b = op(_example(left), _example(right)), as_traced(left), as_traced(right)
        entries = np.concatenate([a.entries, op(0, b.entries)])
        places = np.concatenate([[a.rows, a.columns], [b.rows, b.columns]], axis=1)
        return TracedSparse(like, entries, *places).summed(like)
    if with_scalar:  # as the start of sum(matrices) is
        if any(not sparse.issparse(x) and (is_traced(x) or x != 0) for x in (left, right)):
            refuse("adding a scalar to a sparse matrix")
        return left.copy() if sparse.issparse(left) else right * op(0, 1)
    total = op(*[as_traced(x).toarray() if sparse.issparse(x) else x for x in (left, right)])
    return _dense_like(left if sparse.issparse(left) else right, total)


def _scaled(a: TracedSparse, factor: Any, op: Callable[[Any, Any], Any]) -> TracedSparse:
    if sparse.issparse(factor) and factor.shape == a.shape:
        like = op(a.like.tocsr() if a.format == "dia" else a.like, _example(factor))
        a, b = a.summed(like), as_traced(factor).summed(like)
        _, i, j = np.intersect1d(a.flat_places(), b.flat_places(), return_indices=True)
        return TracedSparse(like, a.entries[i] * b.entries[j], a.rows[i], a.columns[i]).summed(like)
    if sparse.issparse(factor) or np.broadcast_shapes(np.shape(factor), a.shape) != a.shape:
        refuse("an elementwise product that broadcasts a sparse matrix")
    if not np.ndim(factor):
        return a.with_entries(a.entries * factor)
    factor = dense(factor)
    entries = a.entries * np.broadcast_to(factor, a.shape)[a.rows, a.columns]
    return a.with_entries(entries).summed(op(a.like, _example(factor)))


def _times_dense(matrix: TracedSparse | Matrix, x: Array, is_left: bool) -> Array:
    if matrix.ndim == 1 and x.ndim <= 2:
        return _times_dense(matrix.reshape(1, -1), x if is_left else x.T, True)[0]
    if matrix.ndim > 2 or x.ndim > 2:
        refuse(f"the product of a {matrix.ndim}-D sparse array and a {x.ndim}-D array")
    shape: Shape = matrix.shape if is_left else matrix.shape[::-1]
    vectors = x.T if is_left and x.ndim == 2 else x
    if vectors.shape[-1] != shape[1]:
        raise ValueError(f"matmul: dimension mismatch between {matrix.shape} and {x.shape}")
    if type(matrix) is TracedSparse:
        rows, columns = (matrix.rows, matrix.columns)[:: 1 if is_left else -1]
        y = entrywise_product(vectors, matrix.entries, rows, columns, shape[0])
    else:
        a = matrix if matrix.format == "csc" else matrix.tocsr()
        y = sparse_product(
            vectors, a.data, a.indices, a.indptr, shape, (a.format == "csr") == is_left
        )
    return y.T.copy() if is_left and y.ndim == 2 else y


def _sparse_times_sparse(left: object, right: object) -> TracedSparse:
    """Each entry on the left meets the entries of one row on the right."""
    like, a, b = (
        _example(_product_example(left) @ _product_example(right)),
        as_traced(left),
        as_traced(right),
    )
    by_row, lengths = np.argsort(b.rows, kind="stable"), np.bincount(b.rows, minlength=b.shape[0])
    counts, ends = lengths[a.columns], np.cumsum(lengths)[a.columns]
    i = np.repeat(np.arange(a.nnz), counts)
    j = by_row[np.arange(len(i)) + (ends - np.cumsum(counts))[i]]
    return TracedSparse(like, a.entries[i] * b.entries[j], a.rows[i], b.columns[j]).summed(like)


def _product_example(x: Any) -> Any:
    """Like `_example`, but SciPy crashes on a product of matrices without a single diagonal."""
    if x.format != "dia":
        return _example(x)
    return x.__class__((np.zeros((1, x.shape[1]), x.dtype), [0]), shape=x.shape)


def _example(x: Any) -> Any:
    """Something of the same type, shape and dtype that SciPy can compute with."""
    if sparse.issparse(x):
        return x.__class__(x.shape, dtype=x.dtype)
    return np.broadcast_to(np.ones((), x.dtype), x.shape) if np.ndim(x) else peek(x)
