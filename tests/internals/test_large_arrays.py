"""Large arrays take faster routes, which must give what the plain ones give."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from fwdgrad import SingularPointWarning, grad, hvp, jacfwd, jit, make_jvp
from fwdgrad.jit import block_writes
from fwdgrad.numpy.ordering import stable_order
from fwdgrad.speed_ups import large as LARGE

RNG = np.random.default_rng(0)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.complex128])
def test_rules_in_blocks(dtype):
    x, v = RNG.uniform(0.5, 2, (2, 5, LARGE // 3 + 7)).astype(dtype)
    x[-1, -1] = v[-1, -1] = 0
    tangent = make_jvp(lambda x: np.abs(np.sqrt(x) * np.exp(-x)))(x)(v)[1]
    with np.errstate(all="ignore"):
        expected = np.real(v * np.exp(-x) * (0.5 / np.sqrt(x) - np.sqrt(x)))
    expected[-1, -1] = 0
    assert_allclose(tangent, expected, atol=10 * np.finfo(dtype).eps, strict=True)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("other", [(1, 1, 1), (900,), (300, 1), (2, 300, 900), ()])
def test_values_in_blocks_are_numpys_own(other, order):
    x, y = np.array(RNG.uniform(1, 2, (300, 900)), order=order), RNG.uniform(1, 2, other)
    value, tangent = make_jvp(lambda x: np.arctan2(x, y) ** 3)(x)(x)
    expected = np.arctan2(x, y) ** 3
    assert_array_equal(value, expected, strict=True)
    assert value.strides == expected.strides
    assert_allclose(tangent, 3 * np.arctan2(x, y) ** 2 * x * y / (x * x + y * y))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex128])
@pytest.mark.parametrize("y", [2, 0.1, np.float64(0.1), np.arange(1, 901), np.ones((300, 1), bool)])
def test_arithmetic_in_blocks_is_numpys_own(dtype, y):
    x, v = RNG.uniform(1, 2, (2, 300, 900)).astype(dtype)

    def f(x):
        return -(x**2) * y - y / x + x * x

    value, tangent = make_jvp(f)(x)(v)
    assert_array_equal(value, f(x), strict=True)
    assert_allclose(tangent, (2 * x * (1 - 1.0 * y) + y / x**2) * v, rtol=1e-5, atol=1e-5)


def test_a_zero_tangent_outlasts_an_infinite_factor_in_any_block():
    factor, v = np.ones((2, 2 * LARGE))
    factor[[0, -1]], v[[0, -1]] = np.inf, 0
    assert_array_equal(make_jvp(lambda x: x * factor)(np.ones(2 * LARGE))(v)[1], v)


@pytest.mark.parametrize("n", [100, 300], ids=["long", "large"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_differences_of_all_pairs_of_points(n, order, dtype):
    x, v = (np.array(RNG.normal(size=(n, 3)), dtype, order=order) for _ in range(2))
    for f in (
        lambda x: x[:, None] - x[None, :],
        lambda x: x[None, 5:] + x[:, None],
        lambda x: x[:, None] - x.astype(np.complex128),
        lambda x: x[:, None] - x[:, :1],
    ):
        value, tangent = make_jvp(f)(x)(v)
        assert_array_equal(value, f(x), strict=True)
        assert_array_equal(tangent, f(v), strict=True)
        assert value.strides == f(x).strides
    with pytest.raises(ValueError, match="broadcast"):
        make_jvp(lambda x: x[:, None] - x.reshape(2, -1, 3))(x)(v)


def test_the_hessian_of_springs_between_all_pairs():
    x, v = RNG.normal(size=(2, 120, 3))
    product = hvp(lambda x: np.sum((x[:, None] - x[None, :]) ** 2))(x, v)
    assert_allclose(product, 4 * len(x) * (v - v.mean(0)), atol=1e-10)


LINEAR = [
    lambda x: -(x[:, 1:] - 3 * x[:, :-1]) + x[:, :1],
    lambda x: np.roll(x, 5, 0) + np.roll(x, -7, 1),
    lambda x: x.sum(1),
    lambda x: x.reshape(-1, 3).sum(1),
    lambda x: x.ravel()[np.arange(x.size) * 7 % x.size],
    lambda x: np.broadcast_to(x[..., None], (*x.shape, 3)),
]


@pytest.mark.parametrize("f", LINEAR)
@pytest.mark.parametrize("order", ["C", "F"])
def test_passes_over_large_arrays(f, order):
    x, v = (np.array(RNG.normal(size=(301, 903)), order=order) for _ in range(2))
    value, tangent = make_jvp(f)(x)(v)
    assert_array_equal(value, f(x), strict=True)
    assert_array_equal(tangent, f(v), strict=True)
    product = hvp(lambda x: np.sum(f(x) ** 2) / 2)(x, v)
    assert np.vdot(product, x) == pytest.approx(np.vdot(f(v), f(x)))


def test_an_error_in_another_thread_reaches_the_caller():
    index = np.zeros(LARGE, int)
    index[-1] = 5
    with pytest.raises(IndexError):
        make_jvp(lambda x: x[index])(np.ones(2))(np.ones(2))


def test_blocks_keep_numpys_error_state():
    x = np.ones(2 * LARGE)
    x[-1] = -1
    with np.errstate(invalid="raise"), pytest.raises(FloatingPointError):
        make_jvp(np.sqrt)(x)(x)


@pytest.mark.parametrize(
    "x",
    [
        RNG.normal(size=(500, 700)),
        RNG.normal(size=(50, 70)).astype(np.float32),
        RNG.choice([-np.inf, -1.0, -0.0, 0.0, 5e-324, 1.0, np.inf], (50, 70)),
        RNG.choice([np.nan, -np.nan, -1.0, 1.0], (50, 70)),
        RNG.choice([-1, 1], (3, 3000)) * (1 + RNG.integers(0, 900, (3, 3000)) * 2.0**-52),
    ],
    ids=["distinct", "single", "ties", "nan", "differing in the last bits"],
)
@pytest.mark.parametrize("axis", [0, 1])
def test_stable_order(x, axis):
    assert_array_equal(stable_order(x, axis), np.argsort(x, axis, kind="stable"))


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_sums_of_short_rows_are_numpys_own(axis, dtype):
    x, v = RNG.normal(size=(2, 70, 90, 3)).astype(dtype)
    found = make_jvp(lambda x: np.sum(x, axis, keepdims=True))(x)(v)
    assert_array_equal(found, [np.sum(y, axis, keepdims=True) for y in (x, v)])


T = np.linspace(0, 3, 9000)


def peaks(p):
    terms = [p[k] * np.exp(-(((T - p[k + 1]) / p[k + 2]) ** 2)) for k in (0, 3)]
    return terms[0] - terms[1] + p[1]


def filled(p):
    out = np.zeros((2, len(T)))
    out[0] = peaks(p)
    out[1, 1:] += p[0] * T[1:]
    return out


@pytest.mark.parametrize("wrap", [lambda f: f, jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    "f",
    [
        peaks,
        filled,
        lambda p: np.where(T > 1, peaks(p), p[2]).astype(np.float32)[::-1] * 1j,
        lambda p: np.concatenate([p[:2, None] * T, np.roll(peaks(p), 3)[None]]).sum(1),
        lambda p: np.stack([T, T]) @ peaks(p) + peaks(p)[7] + np.cumsum(peaks(p))[-1],
        lambda p: grad(lambda p: np.sum(peaks(p) ** 2))(p),
        lambda p: np.sqrt(p[0] * T) * 0 + p[4] * T,
    ],
)
def test_a_few_parameters_and_many_points(f, wrap):
    compiled = wrap(jacfwd(f))
    for p in RNG.uniform(0.5, 2, (2, 7)):
        columns = [make_jvp(f)(p)(v)[1] for v in np.eye(7)]
        assert_allclose(compiled(p), np.stack(columns, -1), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("index", [np.s_[1:], np.s_[..., :-3], np.s_[2:-1, 1:-2], np.s_[...]])
def test_compiled_writes_to_most_of_an_array(index):
    def f(x):
        y, z = x.T.copy(), np.zeros(x.shape)
        y[index] = np.sin(y[index])
        z[index] = x[0, 0]
        np.add.at(x, index, y[index])
        return y + z + x, grad(lambda x: np.sum(x[index] ** 3 + x[index] * x[::-1][index]))(x).T

    compiled = jit(f)
    for x in RNG.normal(size=(2, 70, 70)):
        assert_allclose(compiled(x), f(x.copy()), atol=1e-13)


def test_the_slope_of_tanh_on_a_long_array_keeps_its_tails():
    x = np.linspace(-300, 300, 60_000).reshape(200, 300).T
    assert_allclose(make_jvp(np.tanh)(x)(np.ones_like(x))[1], np.cosh(x) ** -2, rtol=2e-14)


def test_a_long_index():
    x, v, index = *RNG.normal(size=(2, 50)), RNG.integers(-50, 50, (90, 100))
    assert_array_equal(make_jvp(lambda x: x[index])(x)(v), (x[index], v[index]))
    with pytest.raises(IndexError):
        make_jvp(lambda x: x[index + 1])(x)(v)


def test_compiled_sums_into_one_block(backend):
    def f(x):
        return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    def joined(x):
        y = np.concatenate([x[:-1] ** 2, x[:1]])
        before = y.copy()
        np.add.at(y, slice(-1), y[1:])
        return y * before

    product, compiled = jit(hvp(f)), jit(joined)
    for x, v in RNG.normal(size=(2, 2, 5000)):
        assert_allclose(product(x, v), optimize.rosen_hess_prod(x, v), atol=1e-9)
        assert_allclose(compiled(x), joined(x))


@pytest.mark.parametrize("seed", range(8))
def test_compiled_sums_of_shifted_blocks(seed, backend, monkeypatch):
    monkeypatch.setattr(block_writes, "_WORTH_RECOMPUTING", 0)
    rng = np.random.default_rng(seed)
    shape = [(5000,), (70, 80)][seed % 2]
    blocks = [
        tuple(slice(k, n - 3 + k) for k, n in zip(rng.integers(0, 4, len(shape)), shape))
        for _ in range(3)
    ]

    def f(x):
        y = np.roll(x, seed // 4, 0).copy() if seed % 4 > 1 else np.zeros(shape)
        for k, block in enumerate(blocks):
            np.add.at(y, block, k * x[blocks[k - 1]] - x[block] ** 2)
        return y

    compiled = jit(f)
    for x in rng.normal(size=(2, *shape)):
        assert_allclose(compiled(x), f(x), atol=1e-13)


@pytest.mark.parametrize(
    ("f", "at"), [(np.sqrt, 0), (np.arcsin, 1), (np.arcsin, -1), (np.log1p, -1)]
)
@pytest.mark.parametrize("size", [3, 1000, 2 * LARGE + 1])
def test_an_infinite_slope_is_found_in_the_last_entry(f, at, size):
    x = np.full(size, 0.5)
    x[-1] = at
    with np.errstate(divide="ignore"), pytest.warns(SingularPointWarning, match="infinite slope"):
        make_jvp(lambda x: np.exp(f(x)) * (x - at) if f is np.log1p else (f(x) - f(at)) ** 2)(x)(
            x + 2
        )
