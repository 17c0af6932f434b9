"""`vmap`: a loop over an axis, which `jit` compiles as it does any other."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

import numpy as np

from ..containers import Structure, flatten, leaves_like, leaves_of, unflatten
from ..mutable.scopes import open_scope
from ..numpy.arrays import SCALAR_TYPES, array_module, shape_of
from ..rewriting.copies import copy_of
from ..rule_types import Function, Value
from ..wrappers import FunctionLike, require_function
from .staging import library

_WORTH_COMPILING = 128  # items


def vmap(f: Function, in_axes: Value = 0, out_axes: Value = 0) -> Function:
    """``f``, applied to each slice of its arguments along an axis, with the results stacked.

    ``in_axes`` is an axis, None for an argument that is passed whole, or a tuple with one of those,
    or a container of them, for each positional argument. Keywords are mapped along axis 0.
    ``out_axes`` says likewise where the results get their new axis. ``f`` may branch on its data.

    >>> import numpy as np
    >>> from fwdgrad import grad
    >>> slope = grad(lambda a, x: a * x if x > 0 else 0.0)
    >>> vmap(slope, in_axes=(None, 0))(2.0, np.array([-1.0, 3.0]))
    array([0., 3.])
    """
    return Mapped(f, in_axes, out_axes)


class Mapped(FunctionLike):
    def __init__(self, f: Function, in_axes: Value, out_axes: Value) -> None:
        require_function(f, "vmap")
        for axis in leaves_of((in_axes, out_axes)):
            if axis is not None and not hasattr(axis, "__index__"):
                raise TypeError(f"The axes of vmap must be integers or None, not {axis!r}.")
        functools.update_wrapper(self, f, updated=())
        self._f, self._in_axes, self._out_axes = f, in_axes, out_axes

    def __call__(self, /, *args: Value, **kwargs: Value) -> Value:
        leaves, structure = flatten((args, kwargs))
        axes = _axes_for(self._in_axes, flatten(args)[1], "in_axes")
        axes += [0] * (len(leaves) - len(axes))
        axes = [None if x is None else axis for x, axis in zip(leaves, axes)]
        leaves = [x if axis is None else _axis_first(x, axis) for x, axis in zip(leaves, axes)]
        count = _common_length([x for x, axis in zip(leaves, axes) if axis is not None])
        # So that other values of these need no other code. Whole numbers may be sizes.
        varies = [axis is not None or type(x) is float for x, axis in zip(leaves, axes)]

        def mapped(*inputs: Value) -> Value:
            given = iter(inputs)
            values = [next(given) if is_input else x for x, is_input in zip(leaves, varies)]
            if not count:  # only the shapes of its results matter
                values = [x if axis is None else _one_row(x) for x, axis in zip(values, axes)]
            loop = library.mapped if open_scope() is None else copy_of(library.mapped)  # type: ignore[arg-type]
            first, stacks = loop(
                self._f, structure, values, [x is not None for x in axes], count or 1
            )
            return self._placed(first, stacks, count)

        inputs = [x for x, is_input in zip(leaves, varies) if is_input]
        if (
            count >= _WORTH_COMPILING
            and open_scope() is None
            and "raise" not in np.geterr().values()
        ):
            from .attempts import NO_RESULT, compiled_result

            if (result := compiled_result(mapped, inputs, self._f)) is not NO_RESULT:
                return result
        return mapped(*inputs)

    def _placed(self, first: Value, stacks: list[Value], count: int) -> Value:
        structure = flatten(first)[1]
        axes = _axes_for(self._out_axes, structure, "out_axes")
        return unflatten(structure, [_with_axis(x, axis, count) for x, axis in zip(stacks, axes)])


def _with_axis(stack: Value, axis: int | None, count: int) -> Value:
    if stack is None:
        return None
    if axis is not None:
        return np.moveaxis(stack[:count], 0, axis)
    if not np.all((stack == stack[:1]) | (stack != stack)):
        raise ValueError("out_axes is None for a result of vmap that differs between items.")
    return stack[0]


def _axes_for(axes: Value, structure: Structure | None, name: str) -> list[int | None]:
    """One for each leaf. An axis stands for all the leaves beneath its place."""
    if axes is None or hasattr(axes, "__index__"):
        return [None if axes is None else operator.index(axes)] * _count(structure)
    if structure is None:
        raise ValueError(f"{name} has {axes!r} where the value is one array.")
    one_level = structure._replace(children=(None,) * len(structure.children))
    try:
        parts = leaves_like(one_level, axes, name)
    except TypeError as error:
        raise ValueError(str(error)) from None
    return [
        axis
        for part, child in zip(parts, structure.children)
        for axis in _axes_for(part, child, name)
    ]


def _count(structure: Structure | None) -> int:
    return 1 if structure is None else sum(map(_count, structure.children))


def _axis_first(x: Value, axis: int) -> Value:
    if type(x) in SCALAR_TYPES or not hasattr(x, "ndim") or not -x.ndim <= axis < x.ndim:
        raise ValueError(
            f"vmap cannot map axis {axis} of a {x.__class__.__name__} of shape {shape_of(x)}. "
            "Pass an array, or give it None in in_axes."
        )
    return np.moveaxis(x, axis, 0) if axis else x


def _common_length(arrays: Sequence[Value]) -> int:
    lengths = list(dict.fromkeys(map(len, arrays)))
    if not lengths:
        raise ValueError("vmap needs at least one argument with an axis in in_axes.")
    if len(lengths) > 1:
        raise ValueError(f"The mapped axes of vmap's arguments have different lengths: {lengths}.")
    return lengths[0]


def _one_row(x: Value) -> Value:
    return array_module(x).ones((1, *x.shape[1:]), x.dtype)
