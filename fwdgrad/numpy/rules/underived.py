"""Functions that are about shapes, types, indices or text, and the few that we refuse."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ...containers import leaves_of, map_leaves
from ...core import JVPNode, register_notrace
from ...definitions import Kind, define
from ...errors import refusal
from ...names import full_name
from ...rule_types import Function
from ...tracer import is_differentiated, peek
from ..arrays import Array, Unconverted
from ..numpy_wrapper import asarray, call_opaque, composite
from .common import placeholder


def _def_describing(unboxed: Callable[[Any], Any], *funcs: Function) -> None:
    """Each function only describes its arguments, so it may have ``unboxed(x)`` for a box."""

    def describe(func: Function, /, *args: object, **kwargs: object) -> Any:
        return func(*map_leaves(unboxed, args), **map_leaves(unboxed, kwargs))

    for func in funcs:
        define(func, Kind.CONSTANT, on_boxes=functools.partial(describe, func))


_def_describing(placeholder, np.shape, np.ndim, np.size, np.iscomplexobj, np.isrealobj)
_def_describing(placeholder, np.result_type, np.can_cast, np.common_type, np.einsum_path)
_def_describing(placeholder, np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)
_def_describing(peek, np.array2string, np.array_repr, np.array_str, np.min_scalar_type)

register_notrace(JVPNode, np.ravel_multi_index)
register_notrace(JVPNode, np.unravel_index)


@composite(np.ix_)
def _ix(*sequences: Unconverted) -> tuple[Array, ...]:
    """It is meant for indices, but makes an open mesh of floats just as well."""
    np.ix_(*map_leaves(peek, sequences))  # NumPy's errors
    axes = [x if x.dtype.kind != "b" else np.nonzero(x)[0] for x in map(asarray, sequences)]
    return tuple(np.meshgrid(*axes, indexing="ij", sparse=True))


def _def_refused(reason: str, *funcs: Function) -> None:
    def refuse(func: Function, /, *args: object, **kwargs: object) -> Any:
        if any(map(is_differentiated, leaves_of((args, kwargs)))):
            raise refusal(f"{full_name(func)}, since {reason}", "Call it outside the function")
        return call_opaque(func, args, kwargs)

    for func in funcs:
        define(func, Kind.REFUSED, reason=reason, on_boxes=functools.partial(refuse, func))


_def_refused("a file cannot hold a derivative", np.save, np.savez, np.savez_compressed, np.savetxt)
_def_refused(
    "it works on dates", np.busday_count, np.busday_offset, np.is_busday, np.datetime_as_string
)
_def_refused("it works on bits", np.packbits, np.unpackbits)
