"""Calling the user's code: on handles, with its imports swapped, and with errors that point at it."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

from ..blame import pointing_at_user
from ..containers import is_container
from ..errors import DifferentiationError
from ..imports import SwappedImports
from ..mutable.handles import ArrayHandle, Handle, opened, wrapped
from ..numpy.arrays import SCALAR_TYPES
from ..numpy.devices import ARRAY_TYPES, is_writeable
from ..numpy.numpy_boxes import ArrayBox
from .with_autograd import connect_autograd


def call_user(
    f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], is_rule: bool = False
) -> Any:
    """``f`` may write to its arguments: it gets its own. A rule gets plain arrays as they are."""
    connect_autograd()
    convert = _traced_as_handle if is_rule else _private
    args, kwargs = _mapped(convert, tuple(args)), _mapped(convert, kwargs)
    try:
        with SwappedImports(f, *args, *kwargs.values()) as (f, *given):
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
        return ArrayHandle(x.copy("K")) if x.dtype.kind in "fc" else x.copy("K")
    return _traced_as_handle(x)


def _mapped(convert: Callable[[Any], Any], tree: Any) -> Any:
    """Like `map_leaves`, but a container in which nothing changes, such as a log, stays itself."""
    kind: Any = type(tree)
    if not is_container(kind):
        return tree if kind in SCALAR_TYPES else convert(tree)
    if isinstance(tree, tuple | list):
        if SCALAR_TYPES.issuperset(map(type, tree)):
            return tree
        parts = [_mapped(convert, part) for part in tree]
        if all(new is old for new, old in zip(parts, tree)):
            return tree
        return parts if kind is list else tuple.__new__(kind, parts)
    if isinstance(tree, dict):
        named, store = tree, kind.__setitem__
    else:
        fields = [field for field in dataclasses.fields(tree) if not field.metadata.get("static")]
        named = {field.name: getattr(tree, field.name, None) for field in fields}
        store = object.__setattr__
    result = tree
    for name, old in named.items():
        if (new := _mapped(convert, old)) is not old:
            result = copy.copy(tree) if result is tree else result
            store(result, name, new)
    return result
