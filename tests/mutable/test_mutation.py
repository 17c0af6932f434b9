"""Each way to write into an array, against NumPy and finite differences, in every mode."""

import copy
import pickle
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse
from backends import using
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import (
    DifferentiationError,
    grad,
    hessian,
    hvp,
    jacfwd,
    jit,
    jvp,
    linearize,
    make_jvp,
    stop_gradient,
)

X, V, ELSEWHERE = np.random.default_rng(1).uniform(0.2, 1, (3, 3, 4))
MASK = np.arange(12).reshape(3, 4) % 3 == 0

# A case is a line of code. It finds the argument x, a computed array a, and zeros z, all 3 by 4.
TEMPLATE = """
def f(x):
    a, z, r = np.sin(x), np.zeros((3, 4)), 0.0
    {}
    y = np.concatenate([np.ravel(part) for part in (x, a, z, r)])
    return np.concatenate([y.real, y.imag])
"""

INDICES = """
a[[0, 0, 2], [1, 1, 3]] = x[0, :3] ** 2
a[[0, 0, 2]] += x
a[[0, 2], None, [1, 3]] = x[:2, :1]
a[True] = x * x; z[False] = x; a[np.True_, 1] = x[0]
a[np.array(1)] = x[0]; z[np.array(1), np.array(2)] = x[0, 0]
a[[]] = x[0]; z[()] = x[0]
a[np.ix_([2, 0], [1, 1])] = x[:2, :2]
a[range(2), range(2)] = [x[0, 0], 3]
a[[True, False, True], 1:] = x[:2, :3]
a[x > 0.5] = x[x > 0.5] ** 2
a[x.argmax(0), np.arange(4)] = x[0]
a[0] = x[None, :1]
z[0, :0] += x[0, :0]; z[1, :1] += x[1, :1]
r = a[np.array(1)]; a *= 2
r = a[1, 2, ...]; r *= x[0, 0]
a[0] = x[0]; a[0, 0], a[1, 1] = a[1, 1], a[0, 0]
a[0] = x[0]; a[0], a[1] = a[1], a[0]
"""
OPERATORS = """
a[1:] += a[:-1]; x *= x[0]; x /= x[0, 0]
a[:, :3] += a[:, :3].T
a @= np.outer(x[0], x[1])
a **= x; x %= 0.3
z += [x[0, 0], 1, 2, x[1, 1]]
s = x[0, 0]; r = s; s += 1
s = np.array(x[0, 0]); r = s; s += 1
a[0] = 1; r = a + 1; s = a[1] + 1; a[1] = x[0]; r += s
"""
OUT = """
np.multiply(a, x, a); np.negative(x[::-1], x)
np.add(1, 2, out=a, where=MASK)
np.log(x - 0.5, out=z, where=x > 0.5)
np.divide(1, MASK * a, z, where=MASK)
np.sin(x[0], out=(a,), where=[True, False, True, False])
np.modf(3 * x, a, z)
np.sum(x, 0, None, a[0]); x.mean(1, out=z[:, 0])
x.cumsum(0, out=x); x.clip(0.4, 1.7, a)
r = np.zeros(3); x.dot(x[0], r)
r = np.zeros((6, 4)); np.concatenate([x, x * x], 0, r)
np.matmul(a[:, :3], x, out=a)
np.einsum("ij,ij->ij", a, x, out=z)
np.take(x, [2, 1, 0], 0, a); np.stack([x[1], x[2], x[0]], out=z)
np.greater(x, 0.5, out=a)
r = x * 1j; r.conj(r)
"""
AT = """
a = x + 1; np.add.at(a, [0], 1.0); a[1] = 2 * x[2]
np.add.at(a, [1, 2, 1], a); np.add.at(z.T[::-1], [0, 0], x[:, 0])
np.subtract.at(a, [0, 0], np.array([1, 2, 3, 4], np.uint8)); np.subtract.at(x, [0, 0], True)
a[0] = 1; np.multiply.at(a, [1, 1, 1], a)
np.maximum.at(z, ([0, 0, 1], [1, 1, 2]), x[0, :3]); np.sin.at(a, [0, 0, 1])
r = np.array(x[0, 0]); np.multiply.at(r, (), x[1, 1]); np.add.at(r, (), x[2, 2])
"""
WRITERS = """
a.fill(a[1, 1]); x.fill(2); x[0] = a[0]
np.fill_diagonal(a, a[0, ::-1]); np.fill_diagonal(z.reshape(6, 2), x[0], True)
np.put(a, [0, -1, 0], x[0]); np.put(z.T, [[1, 20]], x[0], mode="clip")
np.putmask(a.T, MASK.T, x); np.putmask(z, x > 0.5, x[0, :3])
np.place(a.T, MASK.T, x)
np.put_along_axis(a, x.argsort(1), x, 1); np.put_along_axis(z, np.array([1, 5]), x[0, :2], None)
np.copyto(a, a[::-1]); np.copyto(z, x[0], where=MASK)
a[:, ::-1].sort(); x.sort(0)
a.partition(1); x.ravel().partition([2, 7])
a.flat = x[0, :3]; z.T.flat[2:7] = x[0]
a.flat[[1, 1, 3]] = x[0, :3]; z.flat[MASK.ravel()] = x[0]; x.flat[::5] += a[0, :3]
a.flat = x.T.flat; z.ravel()[:] = x.T.flat
r = np.concatenate([z.flat == 0, x.flat > 0.5])
r = np.asarray(z.flat); r[0] = 1
np.random.default_rng(0).shuffle(a); random.Random(0).shuffle(x[0])
np.random.default_rng(0).shuffle(np.arange(3)); [row.fill(x[0, 0]) for row in a]
np.random.default_rng(0).shuffle(np.arange(3)); p, q, s = reversed(z); p += 1
"""
PARTS = """
r = np.full((3, 4), complex(np.nan, np.nan)); r.real = x; r.imag = a
r = x + 0j; r.imag = np.inf; r = r.real
r = x * 1j; r.real[0] = a[0]; r.imag *= x
r = x * 1j; s = r.imag.T; r *= 1 + 2j; s[0] = x[:, 0]
r = np.zeros((), complex); r.imag = x[0, 0]; a.real = x * x
r = np.zeros((3, 4), complex); r += x; r[0] = a[0]; r *= 1j; np.abs(r, out=z)
"""
VIEWS = """
r = a.T.reshape(-1); r[0] = 5
r = a.T.ravel("K"); r[1] = 5; s = x[::-1].ravel("K"); s[1] = 5
r = np.asfortranarray(a); r[0] = 1; r = r.ravel("K")
r = a.diagonal(); a *= x
r = np.broadcast_to(z[0], (2, 4)); z += x
r, s = np.atleast_2d(a[0], z[0]); r *= x[0]; s += x[1]
r, s = np.ix_(a[0], x[1]); r *= x[0, 0]; s += 1
r = as_strided(a[0], (3,), (40,)); r *= x[0, :3]
r = as_strided(a, (3, 3), (0, 8)); r[[0]] = x[0, :3]
r = as_strided(a, (3, 3), (8, 8)); r[[0], [1]] = x[0, 0]
r = as_strided(a, (3, 3), (8, 8)); np.multiply.at(r, ([0, 1], [1, 0]), x[0, 0])
r = sliding_window_view(z, 2, 1, writeable=True); np.add.at(r, ..., a[:, :3, None])
r = a[:]; a.shape = (12,); a[0] = x[1, 1]
a[...] = 2; r = a.T; r[0] = x[:, 0]; s = np.array(a); s[0] = 1
r = copy.deepcopy([a, a]); r[0] *= 2; r = r[1]
"""
OVERWRITTEN_CONSTANTS = """
c = np.ones((3, 4)); r = x * c; c[:] = 5; r = r * c; c[:] = 7
c = np.ones((4, 4)); r = x @ c; c *= 3
c = np.ones((3, 4)); a[...] = c; c += 1; r = a * x
i = np.array([0, 1]); a[i] = x[:2] ** 2; i[:] = 2; r = a[i]; i[:] = 0
m = MASK.copy(); r = np.where(m, x, a); a[m] = 0; m[:] = False
"""
GROUPS = INDICES, OPERATORS, OUT, AT, WRITERS, PARTS, VIEWS, OVERWRITTEN_CONSTANTS

# At X, where jit records, the mask m selects nothing and the index i is 0. Elsewhere they differ.
DEPENDING_ON_DATA = """
a[m] = 0; z[m] = 1
np.add.at(a, m, 1.0)
a[m[0, 0]] = 1
a[m] = x[m]
z[i][0] = 1
z[i] += 1
r = z[i]; z += np.arange(12).reshape(3, 4)
z[0] = 1; r = z[i].reshape(2, 2).T * x[0, 0]
a[i].fill(2); x[0] = x[i]
a[2] = 1; r = a[i].T.reshape(2, 2)
r = np.shares_memory(a[i], a[0])
"""
ERRORS = """
a[0, 0] = x[0]
a[[5]] = x[0]
a[0] += x
a += 1j
a.imag = x
a.diagonal()[0] = x[0, 0]
a.flags.writeable = False; a += 1
np.put(a, [1], x[0], mode="nearest")
np.copyto(a, x * 1j)
del a[0]
"""
REFUSED = """
r = z.view(complex); z[...] = x; r.sum()
r = scipy.sparse.csr_array((z[0], [0, 1, 2, 3], [0, 4])); z[0] = x[0]; r @ X[0]
a.byteswap(True)
pickle.dumps(a)
"""


def cases(*groups):
    return pytest.mark.parametrize("code", [x for text in groups for x in text.strip().split("\n")])


def function_of(code):
    names = {"np": np, "copy": copy, "pickle": pickle, "random": random, "scipy": scipy}
    names |= {"as_strided": as_strided, "sliding_window_view": sliding_window_view}
    names |= {"__name__": "case", "MASK": MASK, "X": X}
    exec(TEMPLATE.format(code), names)
    return names["f"]


def difference(f, h=1e-6):
    return (f(X + h * V) - f(X - h * V)) / (2 * h)


def loss_of(f):
    def loss(x):
        y = f(x)
        return np.cos(np.arange(y.size)) @ y**2

    return loss


def assert_compiles(f):
    def modes(x):
        return *make_jvp(f)(x)(V), grad(loss_of(f))(x), f(x)

    compiled = jit(modes)
    for x in (X, ELSEWHERE, X):
        for found, expected in zip(compiled(x.copy()), modes(x.copy())):
            assert_allclose(found, expected, atol=1e-10)


@pytest.mark.filterwarnings("ignore:Setting the shape:DeprecationWarning")
@cases(*GROUPS)
def test_every_mode(code):
    f, x, v = function_of(code), X.copy(), V.copy()
    loss = loss_of(f)
    value, tangent = make_jvp(f)(x)(v)
    assert_allclose(value, f(X.copy()), atol=1e-12, equal_nan=False)
    assert_allclose(tangent, difference(f), atol=1e-6)
    assert_allclose(np.tensordot(jacfwd(f)(x), v), tangent, atol=1e-10)
    assert_allclose(np.vdot(grad(loss)(x), v), difference(loss), atol=1e-5)
    product = hvp(loss)(x, v)
    assert_allclose(product, difference(grad(loss)), atol=1e-4)
    assert_allclose(np.tensordot(hessian(loss)(x), v), product, atol=1e-9)
    assert_array_equal([x, v], [X, V])
    with using("numpy"):
        assert_compiles(f)


@cases(DEPENDING_ON_DATA)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_jit_follows_indices_that_depend_on_data(code):
    with using("numpy"):
        assert_compiles(function_of(f"m = x != X; i = m.sum() // 12; {code}"))


def test_a_mask_that_was_empty_when_recorded(backend):
    def clipped(x):
        x[x > 1] = 1
        return x

    compiled = jit(clipped)
    assert_array_equal(compiled(np.array([0.0, 0.5])), [0, 0.5])
    assert_array_equal(compiled(np.array([3.0, 0.5])), [1, 0.5])


def test_parts_compile(backend):
    assert_compiles(function_of("r = np.zeros((3, 4), complex); r.real = x; r.imag = a"))


@cases(ERRORS)
def test_errors_are_numpys(code):
    f = function_of(code)
    with pytest.raises((TypeError, ValueError, IndexError)) as expected:
        f(X.copy())
    with pytest.raises(expected.type) as found:
        make_jvp(f)(X)(V)
    assert not isinstance(found.value, DifferentiationError)


@cases(REFUSED)
def test_a_write_that_would_drop_a_derivative_is_refused(code):
    with pytest.raises(DifferentiationError):
        make_jvp(function_of(code))(X)(V)


def test_rows_stay_views_in_a_hot_function_that_shuffles():
    def f(x, rng):
        rng.shuffle(np.arange(3))
        for _ in range(200):  # enough for Python to specialise the subscript
            x[0][0] += 1
        return x

    assert make_jvp(f)(np.zeros((1, 1)), np.random.default_rng(0))(np.ones((1, 1)))[0] == 200


def test_a_generator_that_is_kept_anywhere_shuffles_rows():
    def f(x):
        holder[0][0].shuffle(x)
        return x

    for seed in range(40):
        holder = np.empty((1, 1), object)
        holder[0, 0] = np.random.RandomState(seed)
        value, tangent = make_jvp(f)(X)(V)
        order = np.random.RandomState(seed).permutation(3)
        assert_array_equal([value, tangent], [X[order], V[order]])


def test_mixed_precision():
    def f(x):
        single = np.zeros((3, 4), np.float32)
        single += x
        single[0] = x[1] ** 2
        np.add.at(single, [0, 0], x[2])
        return single

    value, tangent = make_jvp(f)(X)(V)
    assert value.dtype == tangent.dtype == np.float32
    assert_allclose(value, f(X), rtol=1e-6)
    assert_allclose(tangent, [2 * X[1] * V[1] + 2 * V[2], V[1], V[2]], rtol=1e-6)
    assert_allclose(grad(lambda x: f(x).sum())(X), [0 * X[0], 2 * X[1] + 1, [3] * 4], rtol=1e-6)


def test_each_argument_is_a_private_copy_even_if_they_alias():
    def f(a, b):
        a *= 2
        b[0] = 5
        return a @ b

    x = np.array([1.0, 2.0, 3.0])
    assert_array_equal(grad(f)(x, x), [10, 4, 6])
    assert_array_equal(grad(f, (0, 1))(x, x), [[10, 4, 6], [0, 4, 6]])
    assert jvp(f, (x, x), (x, x)) == (36, 62)
    with using("numpy"):
        assert jit(f)(x, x) == 36
    assert_array_equal(x, [1, 2, 3])


def test_writing_into_a_stopped_value_leaves_the_original():
    def f(x):
        constant = stop_gradient(x)
        constant[0] = 10
        return constant @ x

    assert_array_equal(grad(f)(np.array([1.0, 2.0])), [10, 2])


def test_an_inner_derivative_may_write_into_an_outer_array():
    def f(x):
        work = np.zeros(2)

        def inner(y):
            work[0] = y * x
            return work[0] * y

        slope = grad(inner)(x)  # 2 x**2
        work[1] = x
        return slope + work.sum()  # 3 x**2 + x

    assert grad(f)(2.0) == jacfwd(f)(2.0) == 13


def test_kept_arrays_are_views_of_each_other_and_of_nothing_else():
    kept = []

    def f(x):
        y = np.zeros(3)
        y[:2] = x[:2]
        kept.extend([x, y, y[:2]])
        return y * y

    x = np.array([1.0, 2.0, 3.0])
    value, derivative = linearize(f)(x)
    argument, y, head = kept
    argument[0], head[0] = 50, 100
    assert_array_equal(y, [100, 2, 0])
    assert_array_equal([x, value, derivative(np.ones(3))], [[1, 2, 3], [1, 4, 0], [2, 4, 0]])
    assert type(y + 1) is type(pickle.loads(pickle.dumps(y))) is np.ndarray


def test_a_workspace_can_be_reused_by_later_calls():
    cache = {}

    def f(x):
        work = cache.setdefault("work", np.zeros(4))
        for i in range(4):
            work[i] = x[i] ** 2
        return work.sum()

    for x in X:
        assert_allclose(grad(f)(x), 2 * x)
        assert_allclose(f(x), x @ x)


def test_an_array_without_traced_values_passes_for_a_real_one():
    def observe():
        data = np.ones(3)
        matrix = scipy.sparse.csr_array((data, [0, 1, 2], [0, 1, 2, 3]))
        data *= 2
        matrix.data[0] = 7
        restored = pickle.loads(pickle.dumps(data))
        facts = isinstance(data, np.ndarray), data.base, data.flags.owndata, type(restored)
        return *facts, repr(data), restored.tolist(), matrix.toarray().tolist()

    seen = []
    grad(lambda x: seen.append(observe()) or x)(1.0)
    assert seen == [observe()]


def test_threads_may_fill_one_array_together():
    t = np.linspace(0, 1, 100_000)  # long enough for NumPy to let other threads run

    def f(x):
        rows = np.zeros((8, t.size))

        def fill(k):
            rows[k] = np.sin(x * t + k)

        with ThreadPoolExecutor(4) as pool:
            list(pool.map(fill, range(8)))
        return rows.mean(1)

    for _ in range(3):
        value, tangent = make_jvp(f)(1.0)(1.0)
        assert_allclose(value, f(1.0))
        assert_allclose(tangent, np.mean(t * np.cos(t + np.arange(8)[:, None]), 1))


TABLE = np.arange(1.0, 10).reshape(3, 3)


@pytest.mark.parametrize(
    "make",
    [
        lambda x: np.einsum("ij,kj->ki", x, TABLE),
        lambda x: np.sort(x.T),
        lambda x: np.select([x.T > 1], [x.T]),
        lambda x: np.gradient(x.T)[0],
        lambda x: np.delete(x.T, 0, 1),
        lambda x: np.insert(x.T, 0, 1, 0),
        lambda x: np.tile(x.T, 1),
    ],
)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_a_write_through_ravel_reaches_a_result_just_where_it_does_in_numpy(make):
    def f(x):
        y = make(x)
        y.ravel()[::4] = 0
        return y, y.ravel("K")

    for found in jvp(f, (TABLE,), (TABLE,))[0], jit(f)(TABLE):
        assert_array_equal(found[0], f(TABLE)[0])
        assert_array_equal(found[1], f(TABLE)[1])


def test_a_broadcast_constant_argument_keeps_c_order():
    def f(p, c):
        y = p * c
        y.reshape(-1)[::2] = 0
        return y.sum()

    assert grad(f)(1.0, np.broadcast_to(np.arange(3.0), (2, 3))) == 3


def test_a_converted_scalar_still_passes_for_a_number():
    def f(x):
        y = x.sum().astype(np.float64)
        return y * isinstance(y, float)

    assert_array_equal(grad(f)(np.ones(2)), [1, 1])
