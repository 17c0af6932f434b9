"""Calling the user's code: rewritten, on handles, and with errors that point at it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .. import library as library
from .. import speed_ups
from ..blame import pointing_at_user, without_frames
from ..containers import flatten, with_leaves_replaced
from ..errors import DifferentiationError
from ..labelled.wrappers import open_any
from ..mutable.handles import HANDLES
from ..mutable.opening import CONSTANT_TYPES, opened, seen_inside, wrapped
from ..mutable.poison import refuse_poison
from ..numpy.arrays import Array, order_to_keep
from ..numpy.devices import ARRAY_TYPES, can_read_without_waiting, is_writeable
from ..numpy.kernels.blocks import scratch_copy
from ..numpy.numpy_boxes import ArrayBox
from ..rewriting.calls import callee
from ..rewriting.running import Running
from ..rewriting.unfollowed import raise_hidden_refusal
from ..rule_types import Value
from ..tracer import active_traces
from ..user_code import is_added_frame
from .with_autograd import connect_autograd


def call_user(
    f: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], is_rule: bool = False
) -> Any:
    """``f`` may write to its arguments: it gets its own. A rule gets plain arrays as they are."""
    connect_autograd()
    convert = traced_as_handle if is_rule else _private
    given = with_leaves_replaced(convert, (*args, *kwargs.values()), CONSTANT_TYPES)
    try:
        with Running(f) as scope:
            try:
                result = callee(f, *given)(
                    *given[: len(args)], **dict(zip(kwargs, given[len(args) :]))
                )
            except ValueError as error:
                raise_hidden_refusal(error)
                raise
            for trace in () if is_rule else active_traces.get():
                trace.returning(result)
            result = seen_inside(result)
            if scope.has_shadowed:
                for leaf in flatten(result, open_any)[0]:
                    if can_read_without_waiting(leaf):
                        refuse_poison(opened(leaf))
            return result
    except DifferentiationError as error:
        raise pointing_at_user(error) from error.__cause__
    except BaseException as error:
        without_frames(error, is_added_frame)
        raise


def traced_as_handle(x: Any) -> Any:
    return wrapped(x) if isinstance(x, ArrayBox) else x


def _private(x: Any) -> Any:
    if type(x) in HANDLES or type(x) in ARRAY_TYPES:
        x = opened(x)
    return private_copy(x) if type(x) in ARRAY_TYPES else traced_as_handle(x)


def private_copies(leaves: Sequence[Value]) -> list[Value]:
    """The function may write into the caller's array under another name, as into self.params."""
    return [_engines_copy(x) if type(x) in ARRAY_TYPES else x for x in leaves]


def _engines_copy(array: Array) -> Array:
    is_large = type(array) is np.ndarray and array.size >= speed_ups.large
    return scratch_copy(array) if is_large and array.flags.carray else private_copy(array)


def private_copy(array: Array) -> Array:
    can_change = is_writeable(array) or array.base is not None
    return array.copy(order_to_keep(array)) if can_change else array
