"""The methods of SciPy's own sparse matrices, when they meet or hold something traced."""

from __future__ import annotations

import functools
import operator
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from fwdgrad.library.numpy_calls import own_code, replaces
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.numpy_wrapper import static
from fwdgrad.rule_types import Function

from .matrices import Numbering, Store, TracedSparse, as_traced, is_traced, operation
from .methods import refuse
from .storage import HOLDING_SCALARS, Matrix, coordinates, holds_traced, replace_scalar

_READING = """toarray todense tocoo tocsr tocsc tolil todok todia asformat astype copy transpose
    diagonal trace sum mean multiply power conjugate reshape nonzero count_nonzero __neg__ __abs__
    __getitem__ eliminate_zeros"""


def _def_method(name: str, definition: Callable[..., Any], *options: object) -> None:
    """For every class, as ``definition(SciPy's method, *options, matrix, *args)``."""
    names = [kind for kind in sparse.__all__ if kind.endswith(("_array", "_matrix"))]
    kinds = [kind for kind in map(vars(sparse).get, names) if isinstance(kind, type)]
    for method in {getattr(kind, name, None) for kind in kinds}:
        if type(method) is types.FunctionType:
            replaces(method)(functools.partial(definition, method, *options))


def _call_operator(
    original: Function, name: str, is_reflected: bool, matrix: Matrix, other: object
) -> Any:
    if not is_traced([other, matrix]):
        return own_code(original)(matrix, other)
    return operation(name, other, matrix) if is_reflected else operation(name, matrix, other)


def _read(original: Function, name: str, matrix: Matrix, /, *args: Any, **kwargs: Any) -> Any:
    if name == "__getitem__" and _is_read_as_it_is(matrix, *args):
        return own_code(original)(matrix, *args)
    if matrix.ndim != 2 or not (
        is_traced(matrix) or (name == "multiply" and _is_traced_matrix(args))
    ):
        return own_code(original)(matrix, *args, **kwargs)
    traced = as_traced(matrix)
    result = getattr(traced, name)(*args, **kwargs)
    return matrix if result is traced else result


def _is_traced_matrix(args: tuple[object, ...]) -> bool:
    return any(sparse.issparse(x) and is_traced(x) for x in args)


def _is_read_as_it_is(matrix: Matrix, index: object) -> bool:
    """There SciPy only moves objects, so an assembly need not visit every entry at each step."""
    return matrix.format == "lil" or (matrix.format == "dok" and _is_one_place(index))


def _is_one_place(index: object) -> bool:
    return type(index) is tuple and [isinstance(i, int | np.integer) for i in index] == [True] * 2


# ----- Writing -----


def _setitem(original: Function, matrix: Matrix, index: object, value: object) -> None:
    index = static(opened(index), "an index")
    if not _is_traced_write(matrix, value):
        own_code(original)(matrix, index, value)
    elif matrix.format in HOLDING_SCALARS and _is_one_place(index) and np.isscalar(value):
        matrix[index] = 1
        row, column = (int(i) % n for i, n in zip(index, matrix.shape))
        replace_scalar(matrix, row, column, value.astype(matrix.dtype))  # type: ignore[union-attr]
    else:
        _write(matrix, lambda target, numbers: operator.setitem(target, index, numbers), value)


def _setdiag(original: Function, matrix: Matrix, values: object, k: int = 0) -> None:
    if _is_traced_write(matrix, values):
        _write(matrix, lambda target, numbers: target.setdiag(numbers, k), values)
    else:
        own_code(original)(matrix, values, k)


def _is_traced_write(matrix: Matrix, value: object) -> bool:
    if not (is_traced(value) or (matrix.format not in HOLDING_SCALARS and holds_traced(matrix))):
        return False
    if matrix.ndim != 2 or matrix.dtype.kind not in "fc":
        what = f"storing in a {matrix.ndim}-D sparse matrix of {matrix.dtype}"
        refuse(what, "Use a 2-D matrix of floats")
    return True


def _write(matrix: Matrix, store: Store, value: object) -> None:
    (_write_scalars if matrix.format in HOLDING_SCALARS else _write_data)(matrix, store, value)


def _write_scalars(matrix: Matrix, store: Store, value: object) -> None:
    """The same write into an empty matrix shows where each number goes."""
    numbering = Numbering()
    numbers = numbering.positions(value)
    probe = (sparse.lil_array if sparse.issparse(numbers) else sparse.dok_array)(matrix.shape)
    store(probe, numbers)
    store(matrix, numbers)
    entries = numbering.entries().astype(matrix.dtype)
    for position, row, column in zip(*(part.tolist() for part in coordinates(probe))):
        replace_scalar(matrix, row, column, entries[int(position)])


def _write_data(matrix: Matrix, store: Store, value: object) -> None:
    traced = TracedSparse(type(matrix)(matrix.shape), *coordinates(matrix))
    rows = traced.rows
    traced.write(store, value)
    if traced.rows is not rows:  # the entries had no room for it
        vars(matrix).update(vars(traced._maker()(np.arange(1.0, traced.nnz + 1))))
        matrix.data = np.pad(traced.entries, (1, 0))[matrix.data.astype(np.intp)]


for _name in "add sub mul truediv matmul pow eq ne lt le gt ge".split():
    _def_method(f"__{_name}__", _call_operator, _name, False)
    _def_method(f"__r{_name}__", _call_operator, _name, True)
for _name in _READING.split():
    _def_method(_name, _read, _name)
_def_method("__setitem__", _setitem)
_def_method("setdiag", _setdiag)
