"""Calling the user's code: on handles, with its imports swapped, and with errors that point at it."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections.abc import Callable, Sequence
from typing import Any

from ..blame import pointing_at_user
from ..containers import is_container
from ..errors import DifferentiationError
from ..imports import SwappedImports
from ..mutable.handles import ArrayHandle, Handle, opened, wrapped
from ..numpy.arrays import SCALAR_TYPES, order_to_keep
from ..numpy.devices import ARRAY_TYPES, is_writeable
from ..numpy.numpy_boxes import ArrayBox
from .with_autograd import connect_autograd


def call_user(
    f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], is_rule: bool = False
) -> Any:
    """``f`` may write to its arguments: it gets its own. A rule gets plain arrays as they are."""
    connect_autograd()
    convert = _traced_as_handle if is_rule else _private
    try:
        with SwappedImports(f, *_converted(convert, (*args, *kwargs.values()), {})) as (f, *given):
            if kwargs:
                given, kwargs = given[: len(args)], dict(zip(kwargs, given[len(args) :]))
            return f(*given, **kwargs)
    except DifferentiationError as error:
        raise pointing_at_user(error) from error.__cause__
    except ValueError as error:
        # NumPy reports any failure to store an element as "setting an element with a sequence".
        if isinstance(error.__cause__, DifferentiationError):
            raise pointing_at_user(error.__cause__.with_traceback(error.__traceback__)) from None
        raise


def _traced_as_handle(x: Any) -> Any:
    return wrapped(x) if isinstance(x, ArrayBox) else x


def _private(x: Any) -> Any:
    if isinstance(x, Handle):
        x = opened(x)
    if type(x) in ARRAY_TYPES:
        if not is_writeable(x) and x.base is None:
            return ArrayHandle(x) if x.dtype.kind in "fc" else x
        x = x.copy(order_to_keep(x))
        return ArrayHandle(x) if x.dtype.kind in "fc" else x
    return _traced_as_handle(x)


def _converted(convert: Callable[[Any], Any], tree: Any, done: dict[int, Any]) -> Any:
    """Like `map_leaves`, but a container in which nothing changes, such as a log, stays itself.

    One that is reached twice, or from inside itself, becomes one copy.
    """
    kind: Any = type(tree)
    if not is_container(kind):
        return tree if kind in SCALAR_TYPES else convert(tree)
    if isinstance(tree, tuple | list) and SCALAR_TYPES.issuperset(map(type, tree)):
        return tree
    if id(tree) in done:
        return done[id(tree)]
    if isinstance(tree, tuple):
        parts = [_converted(convert, part, done) for part in tree]
        return tree if all(map(operator.is_, parts, tree)) else tuple.__new__(kind, parts)
    if isinstance(tree, list | dict):
        named, store = enumerate(tree) if kind is list else tree.items(), kind.__setitem__  # type: ignore[union-attr]
    else:
        fields = [field for field in dataclasses.fields(tree) if not field.metadata.get("static")]
        named, store = [(f.name, getattr(tree, f.name, None)) for f in fields], object.__setattr__
    result, own = tree, done.setdefault(id(tree), copy.copy(tree))
    for name, old in named:
        if (new := _converted(convert, old, done)) is not old:
            store(result := own, name, new)
    done[id(tree)] = result
    return result
