"""The methods of a real array, when it has a shadow or is given a traced value."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from ..containers import map_leaves
from ..mutable.calls import call_function
from ..mutable.flat import put
from ..mutable.handles import HANDLES
from ..mutable.objects import holds_handles
from ..mutable.opening import boxes_in, opened, seen, without_class
from ..mutable.real_arrays import real_array
from ..mutable.sequences import is_subclass, listed
from ..mutable.shadows import any_shadow_of, note_overwritten
from ..mutable.subscripts import assign
from ..numpy.array_methods import SAME_AS_FUNCTION, ArrayMethods
from ..numpy.arrays import Array
from ..numpy.devices import ARRAY_TYPES
from ..rewriting.calls import call, callee
from ..rewriting.choosers import chooses_for
from ..rewriting.contents import are_inert
from ..rewriting.operations import as_traced_array
from ..rewriting.unfollowed import call_seen, call_unseen, checking_text
from ..rule_types import Function, Value
from .overrides import any_has_a_say
from .subclass_methods import call_inherited


@chooses_for("numpy.ndarray numpy.generic")
def choose_array_method(f: Function, args: tuple[Any, ...]) -> Function:
    if f.__name__ == "__new__" and boxes_in(args):
        return functools.partial(_on_real_memory, f)
    if args and is_subclass(type(args[0])) and type(f) is not type:
        return f if are_inert(args) else functools.partial(call_inherited, f)
    if f.__name__ in _ON_REAL_ARRAYS and args and type(args[0]) in ARRAY_TYPES:
        has_shadow = any_shadow_of(args[0]) is not None
        return _ON_REAL_ARRAYS[f.__name__] if has_shadow or not are_inert(args) else f
    if f.__name__ == "__setitem__" and len(args) == 3 and type(args[0]) in ARRAY_TYPES:
        return callee(operator.setitem, *args)
    if are_inert(args) or f.__name__ == "setflags":
        return checking_text(f, args)
    return functools.partial(call_seen, _call_method, f) if type(f) is not type else f


def _call_method(method: Function, array: Array, /, *args: Value, **kwargs: Value) -> Any:
    name = method.__name__
    if name == "__array_wrap__":
        return without_class(args[0]) if is_subclass(type(args[0])) else args[0]
    if name != "view" and name[0] != "_" and any_has_a_say(args, kwargs):
        return call_inherited(method, array, *args, **kwargs)
    if type(array) in HANDLES and hasattr(type(array), name):
        return getattr(array, name)(*args, **kwargs)
    if name == "astype" and holds_handles(array):
        return call(np.array, array, args[0] if args else kwargs["dtype"])
    if type(array) in ARRAY_TYPES:
        if name.startswith("__") and hasattr(operator, name):
            return call(getattr(operator, name), array, *args)
        given = tuple(map(as_traced_array, args))
        if boxes_in((*given, *kwargs.values())):
            if getattr(np, name, None) in SAME_AS_FUNCTION:
                return call_function(getattr(np, name), (array, *given), kwargs)
            if name in ("clip", "compress"):
                return getattr(ArrayMethods, name)(array, *given, **kwargs)
    return call_unseen(method, array, *args, **kwargs)


def _on_real_memory(new: Function, /, *args: Value, **kwargs: Value) -> Array:
    """For ``ndarray.__new__(cls, shape, buffer=traced)``."""
    args, kwargs = map_leaves(lambda x: real_array(x) if type(x) in HANDLES else x, (args, kwargs))
    return new(*args, **kwargs)


def _fill(array: Array, value: object) -> None:
    if boxes_in([value := listed(value)]):
        assign(array, ..., call_function(np.reshape, (value, ()), {}), "with .fill")
    else:
        note_overwritten(array, ...)
        seen(array).fill(value)


def _resize(array: Array, *shape: Any, refcheck: bool = True) -> None:
    """NumPy moves the memory, so the shadow ends, and the traced values are written again."""
    handle, shadow = seen(array), any_shadow_of(array)
    values = None if handle is array else np.copy(handle, "K")
    if shadow is not None and array.base is None:
        shadow.dissolve()
    del handle, shadow
    array.resize(*opened(shape), refcheck=False)
    if values is not None:
        values.resize(*shape)
        assign(array, ..., values, "with .resize")


_ON_REAL_ARRAYS: dict[str, Function] = {
    "fill": _fill,
    "put": lambda array, indices, values, mode="raise": put(array, indices, values, mode),
    "resize": _resize,
}
