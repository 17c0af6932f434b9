"""pandas's compiled code that keeps an array without looking at it, or calls back into Python."""

from __future__ import annotations

import numpy as np
from pandas._libs import arrays, ops_dispatch, properties
from pandas.core import nanops
from pandas.core.computation import expressions

from ...mutable.handles import HANDLES
from ...mutable.opening import boxes_in
from ...mutable.real_arrays import real_array
from ...rewriting.attributes import compiled_getters
from ...rewriting.calls import call
from ...rewriting.choosers import chooses_for
from ...rewriting.unfollowed import choose_original, choose_unseen
from ...rule_types import Function, Value

chooses_for("pandas._libs.internals pandas._libs.indexing")(choose_original)
chooses_for(nanops._bn_ok_dtype)(lambda f, args: lambda *args: False)  # bottleneck is compiled
chooses_for(expressions.evaluate)(
    lambda f, args: lambda op, a, b, **_: call(op, a, b)
)  # so is numexpr
chooses_for(expressions.where)(lambda f, args: lambda *args, **_: call(np.where, *args))


@chooses_for("pandas._libs.arrays")
def _choose_backed(f: Function, args: tuple[Value, ...]) -> Function:
    """NDArrayBacked takes only a real array, and its methods are that array's of the same name."""

    def method(self: Value, /, *args: Value, **kwargs: Value) -> Value:
        return call(
            self._from_backing_data, call(getattr(self._ndarray, f.__name__), *args, **kwargs)
        )

    if boxes_in(args):
        return lambda *args, **kwargs: f(
            *[real_array(x) if type(x) in HANDLES else x for x in args], **kwargs
        )
    name = getattr(f, "__name__", "")
    if name == "_concat_same_type":
        return _joined
    if name in ("_from_backing_data", "_simple_new", "__init__", "__len__"):
        return f
    is_traced = args and isinstance(args[0], arrays.NDArrayBacked) and boxes_in([args[0]._ndarray])
    if is_traced and name in ("copy", "ravel", "reshape", "repeat", "swapaxes", "transpose"):
        return method
    return choose_unseen(f, args)


def _joined(kind: type, parts: list[Value], axis: int = 0) -> Value:
    return call(
        parts[0]._from_backing_data, call(np.concatenate, [x._ndarray for x in parts], axis)
    )


def _cached_property(member: Value, owner: Value, kind: type) -> Value:
    cache = getattr(owner, "_cache", None)
    if cache is None and not hasattr(owner, "__dict__"):
        return member.__get__(owner, kind)
    if cache is None:
        object.__setattr__(owner, "_cache", cache := {})
    if (name := member.fget.__name__) not in cache:
        cache[name] = call(member.fget, owner)
    return cache[name]


compiled_getters[properties.CachedProperty] = _cached_property


class _Noting:
    """Passes for an operand, to find out which of its methods pandas would call."""

    def __getattr__(self, name: str) -> Function:
        return lambda *args: (name, args)


@chooses_for(ops_dispatch.maybe_dispatch_ufunc_to_dunder_op)
def _choose_dunder(f: Function, args: tuple[Value, ...]) -> Function:
    def dispatch(
        self: Value, ufunc: np.ufunc, method: str, *inputs: Value, **kwargs: Value
    ) -> Value:
        spy = _Noting()
        found = f(spy, ufunc, method, *[spy if x is self else x for x in inputs], **kwargs)
        if found is NotImplemented:
            return found
        name, others = found
        if not hasattr(self, name):
            return NotImplemented
        return call(getattr(self, name), *[self if x is spy else x for x in others])

    return dispatch
