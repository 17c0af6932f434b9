"""Vectorised elementary functions are accurate everywhere, and loops may use them in any way."""

import itertools

import mpmath
import numpy as np
import pytest
import vector_constants
from backends import needs_compiler, using
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import jit
from fwdgrad.jit import vector_math
from fwdgrad.jit.elementwise import LIBRARY

pytestmark = needs_compiler
NAMES = sorted(LIBRARY.keys() - {"fmod"})
COUNT = 4001
MOST_ULPS = 4
EXACT = {name: getattr(mpmath, LIBRARY[name], None) for name in NAMES} | {
    "exp2": lambda x: 2**x,
    "log2": lambda x: mpmath.log(x, 2),
    "cbrt": lambda x: mpmath.sign(x) * mpmath.cbrt(abs(x)),
    "power": mpmath.power,
}


def everything(x, y):
    found = {name: getattr(np, name)(*[x, y][: getattr(np, name).nin]) for name in NAMES}
    return found | {"lone sin": np.sin(-x), "lone cos": np.cos(np.abs(x))}


@pytest.fixture(scope="module", params=["own vectors", "narrow vectors"])
def compiled(request):
    """The second kind is for any processor, and so has no fused multiply-add on x86."""
    with pytest.MonkeyPatch.context() as patch, using("c"), np.errstate(all="ignore"):
        if request.param == "narrow vectors":
            patch.setattr(vector_math, "_addresses", {})
            patch.setattr(vector_math, "OPTIONS", ["-march=x86-64"])
        function = jit(everything)
        for dtype in (np.float32, np.float64):
            function(*np.ones((2, COUNT), dtype))
    return function


def samples(dtype):
    """Pairs of arrays, each of which is hard for some of the functions."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)

    def uniform(limit):
        return rng.uniform(-limit, limit, COUNT)

    def sizes(low, high):
        return rng.choice([-1, 1], COUNT) * 2 ** rng.uniform(low, high, COUNT)

    overflow, whole_range = np.log(float(info.max)), (info.minexp - info.nmant, info.maxexp)
    near_one, moderate = 1 + sizes(-info.nmant, -1), rng.uniform(0.5, 2, COUNT)
    pairs = [(uniform(limit), uniform(limit)) for limit in (1, 4, 40, 1.6 * overflow)]
    pairs += [(sizes(*span), sizes(*span)) for span in [whole_range, (-30, 30)]]
    pairs += [(sizes(info.minexp - 5, info.minexp + 5), sizes(info.minexp - 5, info.minexp + 5))]
    pairs += [(x, uniform(1.1 * overflow) / np.log(x)) for x in (near_one, moderate)]
    pairs += [(-near_one, np.rint(uniform(9))), (np.rint(sizes(0, 25)) * np.pi / 2, uniform(1))]
    return np.array(pairs).astype(dtype)


def ulps(found, exact):
    return np.abs(found - exact) / np.spacing(np.abs(exact).astype(found.dtype))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_error_is_a_few_ulp_over_the_whole_range(compiled, dtype):
    wide = np.float64 if dtype is np.float32 else np.longdouble
    allowed = MOST_ULPS + (np.finfo(wide).eps == np.finfo(dtype).eps)
    for x, y in samples(dtype):
        found = compiled(x, y)
        with np.errstate(all="ignore"):
            for name, exact in everything(x.astype(wide), y.astype(wide)).items():
                rounded = exact.astype(dtype)
                finite = np.isfinite(rounded)
                assert_array_equal(found[name][~finite], rounded[~finite], name, strict=True)
                assert ulps(found[name], exact)[finite].max(initial=0) <= allowed, name


def test_doubles_agree_with_mpmath(compiled):
    for x, y in samples(np.float64):
        found = compiled(x, y)
        for name, i in itertools.product(NAMES, range(5)):
            if np.isfinite(found[name][i]) and abs(x[i]) < 1e20 and abs(y[i]) < 1e20:
                with mpmath.workprec(200):
                    exact = EXACT[name](*map(mpmath.mpf, [x[i], y[i]][: getattr(np, name).nin]))
                assert ulps(found[name][i], float(exact)) <= MOST_ULPS, name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_special_values_and_their_signs_are_numpys(compiled, dtype):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 3, 1e10, info.max, np.inf, np.nan]
    pairs = list(itertools.product([*sizes, *[-float(x) for x in sizes]], repeat=2))
    x, y = np.resize(np.array(pairs, dtype), (COUNT, 2)).T.copy()
    found = compiled(x, y)
    with np.errstate(all="ignore"):
        for name, expected in everything(x, y).items():
            assert_allclose(
                found[name], expected, 8 * info.eps, info.smallest_subnormal, True, name
            )
            is_number = ~np.isnan(expected)
            assert_array_equal(*np.signbit([found[name], expected])[:, is_number], name)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_results_that_are_whole_numbers_are_exact(compiled, dtype):
    """People round these down, or compare them."""
    n = np.arange(COUNT, dtype=dtype) % 11
    cases = [
        ("log10", np.rint(10.0 ** n.astype(float)), n, n),
        ("log2", 2**n, n, n),
        ("exp2", n, n, 2**n),
        ("cbrt", n * n * n, n, n),
        ("hypot", 3 * n, 4 * n, 5 * n),
        ("power", 0 * n + 10, n, np.rint(10.0 ** n.astype(float))),
        *[("power", n, 0 * n + k, n.astype(int) ** k) for k in range(7)],
        *[(name, 0 * n, n, 1) for name in ("exp", "cos", "cosh")],
        ("sin", 0 * n + np.pi / 2, n, 1),
        ("tanh", n + 20, n, 1),
    ]
    for name, x, y, expected in cases:
        assert_array_equal(compiled(x.astype(dtype), y)[name], expected, name)


def chain(x):
    for k in range(30):
        x = np.sin(x) + np.exp(-x * x) / (k + 1)
    return x


def in_a_loop(x):
    x = x.copy()
    for _ in range(50):
        x[1:] += 0.01 * np.tanh(x[1:]) * np.cos(x[:-1])
    return x


def repeated(x):
    y = 2 * x
    return np.cos(y) * np.sin(y) + np.sin(y[None]) * np.cos(y[None]) + np.sin(y[None, None]) + 9


USES = {
    "one angle in several shapes": repeated,
    "a long chain": chain,
    "a roll": lambda x: np.exp(np.roll(x, 3, -1)) * np.roll(x, -2, -1),
    "reductions": lambda x: np.sum(np.exp(x), -1) + np.max(np.sin(x)) + np.sum(np.cos(x), 0)[0],
    "a mask from before the call": lambda x: np.where(x > 1, np.log(np.where(x > 1, x, 1)), x),
    "an operand from outside the loop": lambda x: x[:, :1] ** x + x**1.7 + np.arctan2(x, x),
    "both precisions": lambda x: np.exp(x) + 1e-9 * np.exp(x.astype(np.float32)),
    "a gather": lambda x: np.exp(x[0][(3 * np.abs(np.sin(x[1]))).astype(int)]),
    "a staged loop": in_a_loop,
}


@pytest.mark.parametrize("length", [9, 301])
@pytest.mark.parametrize("f", USES.values(), ids=USES)
def test_loops_that_are_cut_at_their_calls(f, length):
    x, function = np.random.default_rng(0).uniform(0.1, 2, (3, length)), jit(f)
    with using("c"):
        function(x + 1)
        assert_allclose(function(x), f(x), rtol=1e-13)
    assert "vector_" in function.source(x)


def test_the_constants_are_those_that_the_tool_derives():
    assert vector_constants.TARGET.read_text() == vector_constants.header()
