"""Operations that treat each entry by itself. They share a batch rule and a sparsity rule."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import ContextVar

import numpy as np
from numpy import float64  # each look-up in NumPy's module would add 1% to a scalar step

from ... import speed_ups
from ...core import ZERO, defjvp, defjvp_argnums, detach
from ...definitions import as_primitive
from ...rule_types import Arguments, Function, Keywords, Tangent, Value
from ...tracer import Primitive
from ..arrays import PLAIN_TYPES, Array, Operand, shape_of
from ..dependence import Coefficient, Nodes, SparsityStep
from ..linear_maps import BOTH, FIRST, def_linear_op
from .shapes import unchanged, with_ndim

add, subtract = as_primitive(np.add), as_primitive(np.subtract)
multiply, divide = as_primitive(np.multiply), as_primitive(np.divide)
negative, positive = as_primitive(np.negative), as_primitive(np.positive)
conjugate = as_primitive(np.conjugate)
real, imag, where = Primitive(np.real), Primitive(np.imag), Primitive(np.where)


def _depends_entrywise(step: SparsityStep, *args: Value, **options: Value) -> Nodes:
    """A constant factor arrives as the mask of its entries that are not zero, if those are known."""
    tangents = [args[i] for i in step.argnums]
    for i, x in enumerate(args):
        if i not in step.argnums and type(x) is not Coefficient:
            return np.where(x, tangents[0], 0)
    return tangents[0] if len(tangents) == 1 else step.graph.either(*tangents)


def def_linear_elementwise(
    op: Primitive,
    argnums: range = FIRST,
    *,
    jointly: bool = False,
    transpose: Sequence[Function | None],
    sparsity: Function = _depends_entrywise,
) -> None:
    def batch(argnums: list[int], *args: Array, **options: Value) -> Array:
        ndim = max([len(shape_of(x)) - (i in argnums) for i, x in enumerate(args)])
        return op(
            *[with_ndim(x, ndim) if i in argnums else x for i, x in enumerate(args)], **options
        )

    def_linear_op(
        op,
        argnums,
        jointly=jointly,
        elementwise=True,
        batch=batch,
        transpose=transpose,
        sparsity=sparsity,
    )


def scale(g: Tangent, partial: Operand, either: bool = False) -> Tangent:
    """``g * partial``, except that a zero ``g`` gives zero even against infinity or NaN.

    With ``either``, so does a zero ``partial``. Nearly every rule ends in this.
    """
    if speed_ups.are_on and type(partial) in PLAIN_TYPES:  # as the last line, with fewer calls
        if type(g) is float64 and type(partial) in _DOUBLES and (product := g * partial) == product:
            return product
        if type(g) in PLAIN_TYPES:
            return scale_primitive.kernel(g, partial, either)
    return scale_primitive(g, partial, either=True) if either else scale_primitive(g, partial)


has_met_pole: ContextVar[bool] = ContextVar("has_met_pole", default=False)  # see `singular.steps`


def fades() -> bool:
    """The ``either`` for a partial that is zero only where the argument is as good as infinite.

    The function is constant out there, as ``exp`` is at minus infinity, whatever the tangent. That
    does not hold for the infinity of a pole, since a point nearby has a finite value.
    """
    return not has_met_pole.get()


def _scale(g: Array, partial: Array, either: bool = False) -> Array:
    product = g * partial
    is_masked = (product != product) & ((g == 0) | (either & (partial == 0)))
    if type(product) is np.ndarray:
        np.copyto(product, 0, where=is_masked)
        return product
    return type(product)(0) if is_masked else product


_DOUBLES = {float, float64}
scale_primitive = Primitive(_scale, "scale")

# Forwards, a zero factor gives a zero tangent, which outlasts any infinite partial after it.
# Backwards, that infinity comes first, so the zero factor has to outlast it.
TRANSPOSES_OF_PRODUCT = [
    lambda ct, x, y, **_: scale(ct, y, either=True),
    lambda ct, x, y, **_: scale(ct, x, either=True),
]
# Bilinear, with no mask on the value of g: that would hide the curvature wherever g is zero.
defjvp(
    scale_primitive,
    lambda dg, ans, g, partial, either=False: scale(dg, partial, either=either),
    lambda dpartial, ans, g, partial, either=False: scale(dpartial, g, either=True),
)
def_linear_elementwise(scale_primitive, BOTH, transpose=TRANSPOSES_OF_PRODUCT)

def_linear_elementwise(real, transpose=[unchanged])
def_linear_elementwise(imag, transpose=[lambda ct, x: scale(ct, -1j)])
def_linear_elementwise(conjugate, transpose=[lambda ct, x: conjugate(ct)])
def_linear_elementwise(detach, transpose=[lambda ct, x: detach(ct)])


def _where(argnums: list[int], gs: list[Array], ans: Array, args: Arguments, _: Keywords) -> Array:
    given = dict(zip(argnums, gs))
    return ZERO if argnums == [0] else where(detach(args[0]), given.get(1, 0), given.get(2, 0))


def _depends_on_chosen(step: SparsityStep, condition: Value, x: Value, y: Value) -> Nodes:
    x, y = x if 1 in step.argnums else 0, y if 2 in step.argnums else 0
    if type(condition) is not Coefficient:
        return where.fun(condition, x, y)
    return step.graph.either(x, y) if len(step.argnums) == 2 else x if 1 in step.argnums else y


defjvp_argnums(where, _where)
def_linear_elementwise(
    where,
    range(1, 3),
    jointly=True,
    transpose=[
        None,
        lambda ct, condition, x, y: where(condition, ct, 0),
        lambda ct, condition, x, y: where(condition, 0, ct),
    ],
    sparsity=_depends_on_chosen,
)
