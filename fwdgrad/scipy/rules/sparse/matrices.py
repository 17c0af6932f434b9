"""Sparse matrices with traced entries.

One is a traced vector of entries, with a constant row and column for each. No entry is dropped for
being zero, since its tangent need not be. SciPy still decides all that is not arithmetic: run on the
positions of the entries it shows where they go, and on empty matrices it gives the type or the error.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np
from scipy import sparse

from fwdgrad.errors import DifferentiationError
from fwdgrad.mutable.calls import call_function
from fwdgrad.mutable.handles import boxes_in, opened
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import asarray, static
from fwdgrad.rewriting.reach import refuse_hidden_shadows

from .products import summed_at

_FORMATS = ("coo", "csr", "csc", "dia", "lil", "dok")
_USE_DENSE = "Use a dense array, from .toarray()."
_USE_ARRAYS = "Use csr_array or coo_array for csr_matrix or coo_matrix, or use .toarray()."
ASSEMBLE = (
    "Collect the entries and their places in lists, and make the matrix in one call: "
    "scipy.sparse.coo_array((entries, (rows, columns))) sums those that share a place."
)


def refuse(what: str, fix: str = _USE_DENSE) -> NoReturn:
    raise DifferentiationError(f"Cannot differentiate {what}. {fix}")


@dataclass(init=False, repr=False, eq=False)  # a container, so that stop_gradient looks inside
class TracedSparse:
    """``like`` is an empty SciPy matrix of the class and shape that this one passes for."""

    _entries: Array
    like: Any = field(metadata={"static": True})
    rows: Array = field(metadata={"static": True})
    columns: Array = field(metadata={"static": True})

    __array_ufunc__ = None  # NumPy's operators then leave the work to ours
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, like: Any, entries: Array, rows: Array, columns: Array) -> None:
        if like.ndim != 2:
            refuse(f"a {like.ndim}-D sparse array", "Keep it 2-D, as in K[[i], :] for K[i].")
        vars(self).update(like=like, _entries=entries, rows=rows, columns=columns)

    @property
    def entries(self) -> Array:
        if self._entries.ndim != 1:
            refuse("a sparse result into a Jacobian", "Return its .toarray() or its .data.")
        return self._entries

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.like)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        refuse("converting a sparse matrix")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name == "like":
            raise AttributeError(name)
        if name in ("shape", "ndim", "format"):
            return getattr(self.like, name)
        if name.startswith("to") and name[2:] in _FORMATS:
            usual = inspect.signature(getattr(self.like, name)).parameters["copy"].default
            return lambda copy=usual: self.asformat(name[2:], copy)
        getattr(self.like, name)  # SciPy's error, if it has no such thing either
        if name == "data" and self.format in ("coo", "csr", "csc"):
            return self.entries
        if name in ("row", "col", "indices", "indptr"):
            places = getattr(self._compressed() if name[0] == "i" else self._places(), name).copy()
            places.flags.writeable = False  # a write would not reach us
            return places
        refuse(f"the attribute .{name} of a sparse matrix with traced entries")

    def __setattr__(self, name: str, value: Any) -> None:
        if name != "data" or np.shape(value) != self.data.shape:
            refuse(f"setting .{name} of a sparse matrix with traced entries", ASSEMBLE)
        vars(self)["_entries"] = dense(value)

    def __repr__(self) -> str:
        return f"<traced {type(self.like).__name__} of shape {self.shape}, {self.nnz} entries>"

    dtype = property(lambda self: self.entries.dtype)
    nnz = property(lambda self: len(self.rows))
    T = property(lambda self: self.transpose())

    def _places(self) -> Any:
        return sparse.coo_array((np.ones(self.nnz), (self.rows, self.columns)), self.shape)

    def _compressed(self) -> Any:
        lines, stored = (self.rows, self.columns)[:: 1 if self.format == "csr" else -1]
        indptr = np.searchsorted(lines, np.arange(len(self.like.indptr)))
        return type(self.like)((np.ones(self.nnz), stored, indptr), self.shape)

    def holding(self, entries: Array) -> TracedSparse:
        return TracedSparse(self.like, entries, self.rows, self.columns)

    def summed(self, like: Any) -> TracedSparse:
        """With one entry for each place, in the order in which ``like`` stores them."""
        order: Any = "F" if like.format == "csc" else "C"
        flat: Array = np.ravel_multi_index((self.rows, self.columns), self.shape, order=order)
        flat, places = np.unique(flat, return_inverse=True)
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

    def eliminate_zeros(self) -> None:
        """They stay, since they may have a tangent."""

    def copy(self) -> TracedSparse:
        return self.holding(self.entries.copy())

    def astype(self, dtype: Any, casting: Any = "unsafe", copy: bool = True) -> TracedSparse:
        return self.holding(self.entries.astype(dtype, casting=casting, copy=copy))

    def transpose(self, axes: Any = None, copy: bool = False) -> TracedSparse:
        shares = self.format in ("coo", "csr", "csc") and not copy
        entries = self.entries if shares else self.entries.copy()
        return TracedSparse(self.like.transpose(axes), entries, self.columns, self.rows)

    def toarray(self, order: Any = None, out: Any = None) -> Array:
        if out is not None:
            refuse("toarray with out=", "Use the array that it returns.")
        order = order or ("F" if self.format == "csc" else "C")
        flat: Array = np.ravel_multi_index((self.rows, self.columns), self.shape, order=order)
        whole = summed_at(self.entries, flat, self.shape[0] * self.shape[1])
        return whole.reshape(self.shape, order=order)

    def todense(self, order: Any = None, out: Any = None) -> Array:
        if isinstance(self.like, sparse.spmatrix):
            refuse("todense, which gives an np.matrix", _USE_ARRAYS)
        return self.toarray(order, out)

    def diagonal(self, k: int = 0) -> Array:
        (on,) = np.nonzero(self.columns - self.rows == k)
        places = np.minimum(self.rows, self.columns)[on]
        return summed_at(self.entries[on], places, len(self.like.diagonal(k)))

    def trace(self, offset: int = 0) -> Array:
        return self.diagonal(offset).sum()

    def sum(self, axis: Any = None, dtype: Any = None, out: Any = None) -> Array:
        if out is not None:
            refuse("a sparse sum with out=", "Use the array that it returns.")
        entries, total = self.entries.astype(dtype or self.dtype), self.like.sum(axis)
        if isinstance(total, np.matrix):
            refuse("a sum that gives an np.matrix", f"{_USE_ARRAYS} K @ np.ones(n) sums the rows.")
        if not np.ndim(total):
            return entries.sum()
        return summed_at(entries, self.rows if np.ravel(axis)[0] % 2 else self.columns, len(total))

    def __getitem__(self, index: Any) -> Any:
        index = static(opened(index), "an index")
        return rearranged(lambda matrix: matrix[index], self)

    def __setitem__(self, index: Any, value: Any) -> None:
        if self.format not in ("lil", "dok"):  # the others share their entries
            refuse(f"assigning into a {self.format} matrix", "Assign into its .tolil().")

        def assigned(both: Any) -> Any:
            both[0][static(opened(index), "an index")] = both[1]
            return both[0]

        vars(self).update(vars(rearranged(assigned, [self, value]).astype(self.dtype)))

    def __copy__(self) -> TracedSparse:
        return self.holding(self.entries)

    def __deepcopy__(self, memo: Any) -> TracedSparse:
        return self.copy()


def is_traced(x: Any) -> bool:
    """Whether it is traced, or is a list or tuple with something traced in it."""
    if type(x) in (list, tuple):
        return any(map(is_traced, x))
    return type(x) is TracedSparse or bool(boxes_in([x]))


def dense(x: Any) -> Array:
    return call_function(np.asarray, (x,), {}) if type(x) in (list, tuple) else asarray(x)


def as_traced(matrix: Any) -> TracedSparse:
    if type(matrix) is TracedSparse:
        return matrix
    refuse_hidden_shadows([matrix])
    coo = matrix.tocoo()
    return TracedSparse(type(matrix)(matrix.shape), coo.data.copy(), coo.row.copy(), coo.col.copy())


def rearranged(fun: Callable[[Any], Any], source: Any) -> Any:
    """``fun(source)``, where ``fun`` only rearranges numbers, which may be in nested lists."""
    parts: list[Array] = []
    count = 1  # position 0 stands for a zero that is filled in

    def positions(x: Any) -> Any:
        nonlocal count
        if x is None or type(x) in (list, tuple):
            return x and [positions(part) for part in x]
        x = as_traced(x) if sparse.issparse(x) else asarray(x)
        x = x.summed(x.like) if type(x) is TracedSparse else x
        parts.append(x.entries if type(x) is TracedSparse else x.reshape(-1))
        numbers = np.arange(count, count := count + parts[-1].size, dtype=float)
        if type(x) is TracedSparse:
            return type(x.like)(sparse.coo_array((numbers, (x.rows, x.columns)), x.shape))
        return (numbers.reshape(x.shape) * (1 if is_traced(x) else opened(x) != 0))[()]

    result = fun(positions(source))
    entries = np.concatenate([np.zeros(1, bool), *parts])
    if isinstance(result, np.matrix):
        refuse("an index that gives an np.matrix", _USE_ARRAYS)
    if not sparse.issparse(result):
        return entries[np.asarray(result, np.intp)[()]]
    found = as_traced(result)
    (on,) = np.nonzero(found.entries)
    chosen = entries[found.entries[on].astype(np.intp)]
    return TracedSparse(found.like, chosen, found.rows[on], found.columns[on])
