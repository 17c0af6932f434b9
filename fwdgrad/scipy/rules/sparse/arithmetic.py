"""The operators of sparse matrices, with a traced value on either side."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fwdgrad.containers import map_leaves
from fwdgrad.library.definitions import own_code, replaces
from fwdgrad.mutable.handles import opened
from fwdgrad.numpy.arrays import Array, Shape
from fwdgrad.rewriting.reach import refuse_hidden_shadows
from fwdgrad.tracer import peek, plain

from .matrices import ASSEMBLE, TracedSparse, as_traced, dense, is_traced, refuse
from .products import entrywise_product, sparse_product


def operation(name: str, left: Any, right: Any) -> Any:
    """An operator with a sparse matrix on one side at least, and something traced."""
    left, right = (dense(x) if type(x) in (list, tuple) else x for x in (left, right))
    is_left = sparse.issparse(left)
    matrix, other = (left, right) if is_left else (right, left)
    if not sparse.issparse(matrix):
        return NotImplemented  # another library's
    is_scalar = not sparse.issparse(other) and not np.ndim(other)
    op = getattr(operator, f"__{name}__", None)
    if isinstance(other, np.matrix):
        refuse("arithmetic with an np.matrix", "Use np.asarray of it.")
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
        dtype = (_empty(matrix) / _empty(other)).dtype
        return _scaled(as_traced(matrix).astype(dtype), 1 / other, operator.mul)
    refuse(f"the operator {name} with a sparse matrix")


def _added(op: Any, left: Any, right: Any, with_scalar: bool) -> Any:
    if sparse.issparse(left) and sparse.issparse(right):
        like, a, b = op(_empty(left), _empty(right)), as_traced(left), as_traced(right)
        entries = np.concatenate([a.entries, op(0, b.entries)])
        places = np.concatenate([[a.rows, a.columns], [b.rows, b.columns]], axis=1)
        return TracedSparse(like, entries, *places).summed(like)
    if with_scalar:  # as the start of sum(matrices) is
        if any(not sparse.issparse(x) and (is_traced(x) or x != 0) for x in (left, right)):
            refuse("adding a scalar to a sparse matrix")
        return left.copy() if sparse.issparse(left) else right * op(0, 1)
    if isinstance(left, sparse.spmatrix) or isinstance(right, sparse.spmatrix):
        refuse("a sum that gives an np.matrix", f"Add the matrix's .toarray(). Or: {ASSEMBLE}")
    return op(*[as_traced(x).toarray() if sparse.issparse(x) else x for x in (left, right)])


def _scaled(a: TracedSparse, factor: Any, op: Callable[[Any, Any], Any]) -> TracedSparse:
    if sparse.issparse(factor) or np.broadcast_shapes(np.shape(factor), a.shape) != a.shape:
        refuse("an elementwise product of sparse matrices, or one that broadcasts them")
    if not np.ndim(factor):
        return a.holding(a.entries * factor)
    factor = dense(factor)
    entries = a.entries * np.broadcast_to(factor, a.shape)[a.rows, a.columns]
    return a.holding(entries).summed(op(a.like, _empty(factor)))


def _times_dense(matrix: Any, x: Array, is_left: bool) -> Array:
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
        product: Any = sparse_product.expansion if is_traced(a.data) else sparse_product
        y = product(vectors, a.data, a.indices, a.indptr, shape, (a.format == "csr") == is_left)
    return y.T.copy() if is_left and y.ndim == 2 else y


def _sparse_times_sparse(left: Any, right: Any) -> TracedSparse:
    """Each entry on the left meets the entries of one row on the right."""
    like, a, b = _empty(_factor(left) @ _factor(right)), as_traced(left), as_traced(right)
    by_row, lengths = np.argsort(b.rows, kind="stable"), np.bincount(b.rows, minlength=b.shape[0])
    counts, ends = lengths[a.columns], np.cumsum(lengths)[a.columns]
    i = np.repeat(np.arange(a.nnz), counts)
    j = by_row[np.arange(len(i)) + (ends - np.cumsum(counts))[i]]
    return TracedSparse(like, a.entries[i] * b.entries[j], a.rows[i], b.columns[j]).summed(like)


def _factor(x: Any) -> Any:
    """SciPy crashes on a product of matrices without a single diagonal."""
    if x.format != "dia":
        return _empty(x)
    return x.__class__((np.zeros((1, x.shape[1]), x.dtype), [0]), shape=x.shape)


def _empty(x: Any) -> Any:
    """Something of the same type, shape and dtype that SciPy can compute with."""
    if sparse.issparse(x):
        return x.__class__(x.shape, dtype=x.dtype)
    return np.broadcast_to(np.ones((), x.dtype), x.shape) if np.ndim(x) else peek(x)


def _in_place(op: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: TracedSparse, other: Any) -> Any:
        if sparse.issparse(other) or np.ndim(other):
            return NotImplemented
        vars(self)["_entries"] = op(self.entries, other)
        return self

    return method


def _def_operator(name: str) -> None:
    setattr(TracedSparse, f"__{name}__", lambda self, other: operation(name, self, other))
    setattr(TracedSparse, f"__r{name}__", lambda self, other: operation(name, other, self))
    for special, order in (f"__{name}__", 1), (f"__r{name}__", -1):
        for original in _methods_of_scipy(special):
            replaces(original)(functools.partial(_of_constant_matrix, original, name, order))


def _methods_of_scipy(name: str) -> set[Any]:
    kinds = [
        getattr(sparse, kind) for kind in sparse.__all__ if kind.endswith(("_array", "_matrix"))
    ]
    methods = {getattr(kind, name, None) for kind in kinds if isinstance(kind, type)}
    return {method for method in methods if type(method) is types.FunctionType}


def _of_constant_matrix(original: Any, name: str, order: int, matrix: Any, other: Any) -> Any:
    if is_traced(other):
        refuse_hidden_shadows([matrix])
        return operation(name, *(matrix, other)[::order])
    return own_code(original)(matrix, other)


def _store_in_constant_matrix(original: Any, matrix: Any, index: Any, value: Any) -> None:
    action = "Storing in a constant sparse matrix"
    index, value = map_leaves(lambda x: plain(opened(x), action, ASSEMBLE), (index, value))
    own_code(original)(matrix, index, value)


_METHODS: dict[str, Callable[..., Any]] = {
    "dot": lambda self, other: self * other if np.isscalar(other) else self @ other,
    "multiply": lambda self, other: _scaled(self, other, lambda a, b: a.multiply(b)),
    "__neg__": lambda self: self.holding(-self.entries),
    "__imul__": _in_place(operator.imul),
    "__itruediv__": _in_place(operator.itruediv),
    "__abs__": lambda self: refuse("abs of a sparse matrix"),
    "__bool__": lambda self: refuse("bool of a sparse matrix"),
}
for _name, _method in _METHODS.items():
    setattr(TracedSparse, _name, _method)
for _name in "add sub mul truediv matmul pow eq ne lt le gt ge".split():
    _def_operator(_name)
for _original in _methods_of_scipy("__setitem__"):
    replaces(_original)(functools.partial(_store_in_constant_matrix, _original))
