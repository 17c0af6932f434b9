"""The steps that can be singular: kinks, infinite slopes, and factorisations with repeated values."""

from __future__ import annotations

import functools

import numpy as np

from ..definitions import as_primitive
from ..numpy import linear_core as core
from ..numpy.arrays import SCALAR_TYPES, Array
from ..numpy.rules import eigen, singular_values
from ..numpy.rules.moments import euclidean
from ..numpy.rules.norms import p_norm
from ..rule_types import Arguments, Function, Keywords, Value
from ..tracer import Box, Primitive, peek
from .findings import is_quiet
from .motion import Motion, recipe_of
from .wary import Question, WaryTrace, has_entry

STILL = 1e-12  # a motion below this is rounding error
TOLERANCE = 1e-4  # an iteration leaves some hundred times its tolerance in the tangent
_NEARLY_REPEATED = 1e-9  # a gap that costs the vectors all but six digits of their derivative

USE_LIMIT = "If the function is smooth here, fwdgrad.limit of this derivative gives its true value."
_KINK = (
    "{} has a kink at this point, and a second derivative depends on the slope that it is given "
    f"there by convention. {USE_LIMIT} Or write it without the kink."
)
_STEEP = (
    "{} has an infinite slope at this point, and the chain rule cannot tell what is left of that "
    f"in the result. {USE_LIMIT}"
)
_FLOOR = (
    "a small floor takes the place of a zero that the smallest change of the input would lift "
    f"above it, and the derivative is only that of the floor. {USE_LIMIT}"
)
_REPEATED_ROOT = (
    "this polynomial has a root that is repeated, or nearly so, and such a root has no derivative. "
    f"{USE_LIMIT} Or compute with the coefficients."
)
_REPEATED = (
    "{} finds values that are repeated, or nearly so, and the result depends on their vectors, which "
    f"have no derivative there. {USE_LIMIT} SciPy's expm, logm and sqrtm need no vectors."
)


def _inspects(*functions: Function, least_traced: int = 1, **options: Value) -> Function:
    def register(look: Function) -> Function:
        for function in functions:
            bound = functools.partial(look, **options) if options else look
            rules = as_primitive(function).rules
            WaryTrace.checks[rules], WaryTrace.least_traced[rules] = bound, least_traced
        return look

    return register


def is_on_host(value: Value) -> bool:
    return type(value) in SCALAR_TYPES or type(value) is np.ndarray


def _moves(motion: Motion, x: Value, y: Value = None) -> Array:
    return ~(np.abs(motion.of(x) - motion.of(y)) <= STILL)


# ----- Zeros whose tangent is zero although they move -----


@_inspects(np.multiply, core.matmul, least_traced=2)
def _of_two_traced(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    x, y = args
    if isinstance(x, Box) and isinstance(y, Box) and x._trace is y._trace:
        _flat(trace, op, args, kwargs, result)


@_inspects(np.square)
def _flat(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> bool:
    if is_quiet.get() or not has_entry(peek(result), 0) or not trace.owns(result):
        return False
    trace.remember(result, op, args, kwargs)
    return True


@_inspects(np.cos, np.cosh)
def _even(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    """It is flat at zero, as ``1 - cos(x)`` then is."""
    if has_entry(peek(args[0]), 0) and trace.owns(result) and not is_quiet.get():
        trace.remember(result, op, args, kwargs)


# ----- Kinks, which count from the second order on -----


def _kink(trace: WaryTrace, name: str, result: Value, is_at: Array, *sides: Value) -> None:
    """It is crossed if the two sides move apart, or if the only one moves."""

    def question(x: Value, y: Value = None) -> Question:
        return Question(lambda motion: is_at & _moves(motion, x, y), [x, y])

    outer = result._value._trace
    if outer.may_hold(question(*[x._value if trace.owns(x) else x for x in sides])):
        trace.suspect(_KINK.format(name), question(*sides), [(result, is_at)], if_curved=True)


def _has_second_order(trace: WaryTrace, result: Value) -> bool:
    return trace.owns(result) and isinstance(getattr(result._value, "_trace", None), WaryTrace)


@_inspects(np.absolute, np.fabs, np.hypot, euclidean, p_norm)
def _length(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    if not _flat(trace, op, args, kwargs, result):
        return
    trace.has_met_kink = True
    if _has_second_order(trace, result):
        name = "a norm" if op in (euclidean, p_norm) else op.name
        _kink(trace, name, result, np.equal(peek(result), 0), result)


@_inspects(np.maximum, np.minimum, np.fmax, np.fmin)
def _extreme(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    if is_quiet.get() or not is_on_host(peek(result)) or not trace.owns(result):
        return
    if _has_second_order(trace, result) and np.any(is_tie := np.equal(*map(peek, args))):
        _kink(trace, op.name, result, is_tie, *args)
    x, bound = args if trace.owns(args[0]) else args[::-1]
    if type(bound := peek(bound)) not in SCALAR_TYPES or all(map(trace.owns, args)):
        return
    if recipe_of(x) and abs(bound) == 1:  # a cosine, on its way to arccos
        trace.remember(result, op, args, kwargs)
    if op.name.startswith(("max", "fmax")) and 0 < bound <= TOLERANCE and has_entry(peek(x), 0):
        is_zero = np.equal(peek(x), 0)
        question = Question(lambda motion: is_zero & _moves(motion, x), [x])
        trace.suspect(_FLOOR, question, [(result, is_zero)])


# ----- Infinite slopes -----


def _steep(
    trace: WaryTrace,
    op: Primitive,
    args: Arguments,
    kwargs: Keywords,
    result: Value,
    argnum: int = 0,
    at: float = 0,
    is_even: bool = False,
    where: Array | bool = True,
) -> None:
    """The slope is infinite where the argument is ``at``, and if it ``is_even``, at ``-at`` too."""
    x = args[argnum]
    if not isinstance(x, Box) or x._trace is not trace:
        return
    value = peek(x)
    is_met = has_entry(value, at) or (is_even and has_entry(value, -at))
    if is_met and trace.owns(result) and not is_quiet.get():
        is_steep = (np.equal(value, at) | (is_even and np.equal(value, -at))) & where
        question = Question(lambda motion: is_steep & _moves(motion, x), [x])
        is_confirmed = trace.suspect(_STEEP.format(op.name), question, [(result, is_steep)])
        if is_confirmed and np.any(np.isinf(peek(result)) & is_steep):
            trace.meet_pole()


_inspects(np.sqrt, np.cbrt, np.log, np.log2, np.log10, np.reciprocal)(_steep)
_inspects(np.arcsin, np.arccos, np.arccosh, np.arctanh, at=1, is_even=True)(_steep)
_inspects(np.log1p, at=-1)(_steep)
_inspects(np.divide, argnum=1)(_steep)


@_inspects(np.power, np.float_power)
def _power(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    exponent = peek(args[1])
    if type(exponent) in (int, float) and exponent >= 1:
        _flat(trace, op, args, kwargs, result)
    elif has_entry(peek(args[0]), 0) and is_on_host(exponent):
        _flat(trace, op, args, kwargs, result)
        if np.any(is_root := (np.real(exponent) < 1) & (exponent != 0)):
            _steep(trace, op, args, kwargs, result, where=is_root)


# ----- Repeated eigenvalues and singular values -----


def _repeated(values: Array) -> Array:
    gaps = np.abs(values[..., None] - values[..., None, :])
    largest = np.max(np.abs(values), -1, initial=0)[..., None, None]
    tolerance = max(_NEARLY_REPEATED, 100 * np.finfo(values.dtype).eps)
    return np.sum(gaps <= tolerance * largest, -1) > 1


@_inspects(eigen.eigh, eigen.eig, singular_values.svd)
def _factorisation(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    """Also in a rule: the slope of an eigenvalue comes from its vector."""
    values = peek(result[1 if op is singular_values.svd else 0])
    if not is_on_host(values) or not np.any(repeated := _repeated(values)):
        return
    if op is singular_values.svd:
        u, _, vh = result
        vectors = [(u, _padded(repeated, u.shape[-1])[..., None, :])]
        vectors += [(vh, _padded(repeated, vh.shape[-2])[..., None])]
    else:
        vectors = [(result[1], repeated[..., None, :])]

    def turn_wildly(motion: Motion) -> bool:
        return any(np.any(which & ~(np.abs(motion.of(v)) < 1e4)) for v, which in vectors)

    question = Question(turn_wildly, [v for v, _ in vectors])
    trace.suspect(_REPEATED.format(op.name), question, vectors)


def _padded(mask: Array, length: int) -> Array:
    return np.pad(mask, [(0, 0)] * (mask.ndim - 1) + [(0, length - mask.shape[-1])])


def check_roots_of(solve: Primitive) -> None:
    _inspects(solve)(_roots)


def _roots(
    trace: WaryTrace, op: Primitive, args: Arguments, kwargs: Keywords, result: Value
) -> None:
    """Rounding splits a repeated root into several, whose slopes are then huge but finite."""
    if not is_on_host(roots := peek(result)) or roots.size < 2:
        return
    with np.errstate(all="ignore"):
        gaps = np.abs(roots[:, None] - roots) / (np.abs(roots[:, None]) + np.abs(roots))
    repeated = np.prod(np.nan_to_num(gaps) + np.eye(len(roots)), 1) <= 1e-7

    def move_wildly(motion: Motion) -> Array:
        return repeated & ~(np.abs(motion.of(result)) <= 1e4 * np.abs(roots))

    if repeated.any():
        trace.suspect(_REPEATED_ROOT, Question(move_wildly, [result]), [(result, repeated)])
