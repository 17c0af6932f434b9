"""The classes and functions that make a matrix, when its entries are traced."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from fwdgrad.library.numpy_calls import replaces
from fwdgrad.mutable.calls import call_function
from fwdgrad.mutable.opening import opened
from fwdgrad.numpy.arrays import ShapeLike
from fwdgrad.numpy.numpy_wrapper import static
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Function

from .matrices import TracedSparse, as_traced, dense, is_traced, rearranged

# These only rearrange the numbers in their first argument.
_MOVERS = "diags diags_array spdiags hstack vstack bmat block_array block_diag tril triu"


def _construct(kind: type, arg1: Any, *args: Any, **options: Any) -> Any:
    if not is_traced(arg1[0] if type(arg1) is tuple and arg1 else arg1):
        return kind(arg1, *args, **options)
    return _assemble(kind, arg1, *args, **options)


def _assemble(
    kind: type,
    arg1: Any,
    shape: ShapeLike | None = None,
    dtype: DTypeLike | None = None,
    copy: bool = False,
    **options: object,
) -> TracedSparse:
    format = kind((1, 1), **options).format
    if sparse.issparse(arg1):
        source = as_traced(arg1).asformat(format)
        matrix = TracedSparse(kind(source.like, shape), source.entries, source.rows, source.columns)
    elif type(arg1) is not tuple:
        matrix = rearranged(lambda x: kind(x, shape), arg1)
    else:
        data, places = dense(arg1[0]), static(opened(arg1[1:]), "the indices of a sparse matrix")
        if format == "dia":
            matrix = rearranged(lambda x: kind((x, *places), shape), data)
        else:  # both of these keep entries that share a place apart, and in order
            unsummed = sparse.coo_array if len(places) == 1 else kind
            found = as_traced(unsummed((np.ones(data.shape), *places), shape))
            entries = data if data.size == found.nnz else data[: found.nnz]
            matrix = TracedSparse(kind(found.shape), entries, found.rows, found.columns)
            if len(places) == 1 and format != "coo":
                matrix.sum_duplicates()
    return matrix.astype(dtype or matrix.dtype, copy=copy)


def _rearrange(func: Function, /, *args: object, **kwargs: object) -> Any:
    if not is_traced([*args, *kwargs.values()]):
        return call_function(func, args, kwargs)
    given = Parameters(func).by_name(args, kwargs)
    source, dtype = given.pop(next(iter(given))), given.pop("dtype", None)
    options = {name: static(opened(x), f"{name}=") for name, x in given.items()}
    matrix = rearranged(lambda positions: func(positions, **options), source)
    return matrix if dtype is None else matrix.astype(dtype)


for _format in ("coo", "csr", "csc", "dia", "lil", "dok"):
    for _kind in (getattr(sparse, f"{_format}_{family}") for family in ("array", "matrix")):
        replaces(_kind)(functools.partial(_construct, _kind))
for _func in (getattr(sparse, name) for name in _MOVERS.split()):
    replaces(_func)(functools.partial(_rearrange, _func))
