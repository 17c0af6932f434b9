"""The elementwise rules against textbook formulas in mpmath, over the whole range of floats."""

import functools
from typing import Any, NamedTuple

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import deriv, grad, jacfwd, jit, jvp, make_vjp

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # NumPy's, outside the domain


class Rule(NamedTuple):
    f: Any
    first: Any
    second: Any
    also_complex: bool = True
    # Whether the derivative must itself be in range, as opposed to its product with the tangent.
    one_step: bool = False
    largest: float = np.inf
    roundings: int = 64


def root(x):
    return mp.sqrt(x - 1) * mp.sqrt(x + 1)


def logistic(x):
    return 1 / (1 + mp.exp(-x))


def logarithm(f, base):
    return Rule(f, lambda x: 1 / (x * mp.log(base)), lambda x: -1 / (x * x * mp.log(base)))


def exponential(f, base):
    return Rule(f, *[lambda x, n=n: base**x * mp.log(base) ** n for n in (1, 2)], one_step=True)


def power(f, p):
    return Rule(f, lambda x: p * x**p / x, lambda x: p * (p - 1) * x**p / x**2, one_step=True)


def soft_maximum(f, base, other):
    def gap(x):
        return (x - other) * mp.log(base)

    def second(x):
        return mp.log(base) * logistic(gap(x)) * logistic(-gap(x))

    return Rule(f, lambda x: logistic(gap(x)), second, False, True)


def straight(f, slope):
    return Rule(f, slope, lambda x: 0, False)


def sinc_slope(x):
    return (mp.cospi(x) - mp.sincpi(x)) / x


FAR = 2.0**20
RULES = {
    "square": power(np.square, 2),
    "multiply": power(lambda x: x * x, 2),
    "sqrt": power(np.sqrt, 0.5),
    "reciprocal": power(np.reciprocal, -1)._replace(one_step=False),
    "divide": power(lambda x: 1 / x, -1),
    "divide_both": Rule(lambda x: (0 * x + 1) / x, lambda x: -(x**-2), lambda x: 2 / x**3),
    **{f"power_{p}": power(lambda x, p=p: x**p, p) for p in (3, -2)},
    # NumPy takes complex powers through a logarithm, which costs its own values some digits.
    "power_0.25": power(lambda x: x**0.25, 0.25)._replace(roundings=1000),
    "cbrt": Rule(
        np.cbrt, lambda x: mp.cbrt(x**-2) / 3, lambda x: -2 * mp.cbrt(x**-2) / (9 * x), False
    ),
    "exp": exponential(np.exp, mp.e),
    "expm1": exponential(np.expm1, mp.e),
    "exp2": exponential(np.exp2, 2)._replace(roundings=1000),
    "exponent": exponential(lambda x: 3.0**x, 3)._replace(largest=60),
    "log": logarithm(np.log, mp.e)._replace(one_step=True),
    "log2": logarithm(np.log2, 2),
    "log10": logarithm(np.log10, 10),
    "log1p": Rule(np.log1p, lambda x: 1 / (1 + x), lambda x: -((1 + x) ** -2)),
    "logaddexp": soft_maximum(lambda x: np.logaddexp(x, 0), mp.e, 0),
    "logaddexp2": soft_maximum(lambda x: np.logaddexp2(FAR, x), 2, FAR),
    "sin": Rule(np.sin, mp.cos, lambda x: -mp.sin(x)),
    "cos": Rule(np.cos, lambda x: -mp.sin(x), lambda x: -mp.cos(x)),
    "tan": Rule(np.tan, lambda x: mp.sec(x) ** 2, lambda x: 2 * mp.sin(x) / mp.cos(x) ** 3),
    "sinh": Rule(np.sinh, mp.cosh, mp.sinh),
    "cosh": Rule(np.cosh, mp.sinh, mp.cosh),
    "tanh": Rule(
        np.tanh, lambda x: mp.sech(x) ** 2, lambda x: -2 * mp.sinh(x) / mp.cosh(x) ** 3, True, True
    ),
    "arcsin": Rule(np.arcsin, lambda x: (1 - x * x) ** -0.5, lambda x: x * (1 - x * x) ** -1.5),
    "arccos": Rule(np.arccos, lambda x: -((1 - x * x) ** -0.5), lambda x: -x * (1 - x * x) ** -1.5),
    "arctan": Rule(np.arctan, lambda x: 1 / (1 + x * x), lambda x: -2 * x / (1 + x * x) ** 2),
    "arcsinh": Rule(np.arcsinh, lambda x: (1 + x * x) ** -0.5, lambda x: -x * (1 + x * x) ** -1.5),
    "arccosh": Rule(np.arccosh, lambda x: 1 / root(x), lambda x: -x / root(x) ** 3),
    "arctanh": Rule(np.arctanh, lambda x: 1 / (1 - x * x), lambda x: 2 * x / (1 - x * x) ** 2),
    "arctan2_y": Rule(
        lambda y: np.arctan2(y, 2),
        lambda y: 2 / (4 + y * y),
        lambda y: -4 * y / (4 + y * y) ** 2,
        False,
    ),
    "arctan2_x": Rule(
        lambda x: np.arctan2(2, x),
        lambda x: -2 / (4 + x * x),
        lambda x: 4 * x / (4 + x * x) ** 2,
        False,
    ),
    **{
        name: Rule(f, lambda x: x / mp.hypot(x, 1), lambda x: mp.hypot(x, 1) ** -3, False, True)
        for name, f in [("hypot", lambda x: np.hypot(x, 1)), ("modulus", lambda x: abs(x + 1j))]
    },
    # Further out, the rounding of pi * x decides NumPy's own value.
    "sinc": Rule(
        np.sinc, sinc_slope, lambda x: -(mp.pi**2) * mp.sincpi(x) - 2 * sinc_slope(x) / x, largest=5
    ),
    "absolute": straight(np.abs, mp.sign),
    "copysign": straight(lambda x: np.copysign(x, -1), lambda x: -mp.sign(x)),
    "deg2rad": straight(np.deg2rad, lambda x: mp.pi / 180),
    "rad2deg": straight(np.rad2deg, lambda x: 180 / mp.pi),
    "frexp": straight(lambda x: np.frexp(x)[0], lambda x: mp.ldexp(1, -mp.frexp(x)[1])),
    "remainder": straight(lambda y: 7 % y, lambda y: -mp.floor(7 / y))._replace(one_step=True),
}


def points(dtype):
    """Every scale, and both sides of each pole and branch point. None lies on a branch cut."""
    info = np.finfo(dtype)
    eps, tiny, huge = float(info.eps), float(info.tiny), float(info.max)
    scales = [tiny / 64, tiny * 8, tiny**0.7, tiny**0.4, eps, 1e-3, 0.3, 0.64, 2.7, 25, FAR + 1]
    scales += [0.45 * np.log(huge), 0.95 * np.log(huge), huge**0.4, huge**0.7, huge / 8]
    if dtype.kind == "f":
        sizes = [*scales, 1 - eps, 1 + eps, 1 - eps**0.5, 1 + eps**0.5, np.pi / 2]
        return np.outer([1, -1], sizes).ravel().astype(dtype)
    near = [1 + offset * (-0.6 + 0.8j) for offset in (tiny**0.4, 4 * eps, eps**0.5)]
    sizes = [*np.multiply(scales, 0.8 + 0.6j), *near, 2 + tiny * 1j, np.pi / 2 + eps * 1j]
    return np.outer([1, 1j, -1, -1j], sizes).ravel().astype(dtype)


def along(f, v):
    return lambda x: jvp(f, (x,), (v,))[1]


def both_orders(f, x, v):
    return along(f, v)(x), along(along(f, v), v)(x)


def modes(f, x, v):
    """Each way to the derivatives along ``v``, with its order."""
    yield from zip(["forward"] * 2, (1, 2), both_orders(f, x, v))
    yield "batched", 1, jacfwd(lambda t: f(x + t[0] * v))(np.zeros(2, x.real.dtype))[:, 0]
    yield "reverse", 1, make_vjp(f)(x)[0](v)
    yield "forward over reverse", 2, along(lambda x: make_vjp(f)(x)[0](v), v)(x)
    if x.dtype.char in "dD":
        one_by_one = np.array([both_orders(f, *pair) for pair in zip(x.tolist(), v.tolist())])
        yield from zip(["Python scalars"] * 2, (1, 2), one_by_one.T)
    if x.dtype.kind == "f":
        yield from zip(["compiled"] * 2, (1, 2), jit(functools.partial(both_orders, f))(x, v))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        (name, np.dtype(code))
        for name, rule in RULES.items()
        for code in ("dfDF" if rule.also_complex else "df")
    ],
    ids=str,
)
def test_accurate_over_the_whole_range(name, dtype):
    rule, info = RULES[name], np.finfo(dtype)

    def in_range(number):
        return float(info.tiny) <= abs(number) <= float(info.max)

    x = points(dtype)
    x = x[np.isfinite(rule.f(x)) & (abs(x) <= rule.largest)]
    with mp.workdps(700 if name == "sinc" else 60):
        exact = [
            [d(mp.mpmathify(point)) for d in (rule.first, rule.second)] for point in x.tolist()
        ]
    # Unit tangents, and tangents as tiny or as huge as the point.
    x, v, exact = np.tile(x, 2), np.concatenate([np.ones_like(x), abs(x)]), exact * 2
    expected = np.full((2, len(x)), np.nan, complex)
    for i, (slopes, step) in enumerate(zip(exact, map(mp.mpf, v.real.tolist()))):
        for order, slope in enumerate(slopes, 1):
            needed = [slope * step**order, slope * step]
            if rule.one_step or abs(x[i]) < info.tiny:
                needed += slopes[:order]
            if slope == 0 or all(map(in_range, needed)):
                expected[order - 1, i] = complex(needed[0])
    wrong = []
    for mode, order, found in modes(rule.f, x, v):
        assert found.dtype == dtype
        wanted = expected[order - 1]
        allowed = rule.roundings * float(info.eps) * abs(wanted)
        bad = ~np.isnan(wanted) & ~(abs(found - wanted) <= allowed)
        wrong += [(mode, order, *row) for row in zip(x[bad], v[bad], found[bad], wanted[bad])]
    assert not np.isnan(expected).all(axis=1).any()
    assert not wrong, f"{len(wrong)} {sorted({w[:2] for w in wrong})} {wrong[0]} {wrong[-1]}"


@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        *[(f, np.inf, 0) for f in (np.arctan, np.arcsinh, np.arccosh, np.tanh, np.log, np.sqrt)],
        *[(f, -np.inf, 0) for f in (np.arctan, np.reciprocal, np.exp, np.expm1, np.cbrt)],
        (lambda x: np.hypot(x, 2), -np.inf, -1),
        (lambda x: np.abs(x + 2j), np.inf, 1),
        (lambda x: np.arctan2(2, x), np.inf, 0),
        (lambda y: np.arctan2(y, np.inf), 2.0, 0),
        (lambda x: np.logaddexp(x, 0), np.inf, 1),
        (lambda y: np.remainder(-1.7e308, y), 1.6e308, 2),
        (lambda x: np.sqrt(-x), 0.0, -np.inf),
        (lambda x: np.abs(x * 1j), 1e-320, 1),
        (lambda x: np.angle(x + 0j), 0.0, np.nan),
    ],
)
def test_slopes_at_the_ends_of_the_range(f, x, slope):
    for operator in (deriv(f), grad(f), jit(deriv(f))):
        assert_array_equal(operator(x), slope)


def test_an_infinite_tangent_against_a_zero_slope_is_not_guessed():
    for f in (np.arctan, np.reciprocal, lambda x: 1 / x):
        assert np.isnan(deriv(lambda x, f=f: f(1 / x))(np.float64(0)))


BINARY = """add subtract multiply divide power float_power maximum fmin remainder fmod logaddexp
    logaddexp2 arctan2 hypot copysign"""
OTHERS = [3, 0.7, True, np.float64(0.7), np.float32(0.7), np.uint8([3, 200]), np.int64([3, 5])]


@pytest.mark.parametrize("swap", [1, -1])
@pytest.mark.parametrize("name", BINARY.split())
def test_a_tangent_has_the_dtype_and_the_precision_of_its_value(name, swap):
    ufunc = getattr(np, name)
    for code in "fF" if "DD->D" in ufunc.types else "f":
        x = np.array([1.3, 0.9], code)
        for other in OTHERS:

            def f(x, other=other):
                return ufunc(*(x, other)[::swap])

            for slope in (deriv(f), deriv(deriv(f))):
                found, wide = slope(x), slope(x.astype(np.result_type(x, np.float64)))
                assert found.dtype == f(x).dtype
                info = np.finfo(found.dtype)
                assert_allclose(found, wide, rtol=200 * info.eps, atol=info.tiny)
