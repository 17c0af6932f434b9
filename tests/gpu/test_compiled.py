"""jit on CuPy arrays, against NumPy. Where NVRTC is installed, it compiles every kernel here."""

import itertools
import shutil
from unittest import mock

import numpy as np
import nvrtc
import programs
import pytest
from checker import assert_close, leaves, outline
from device import ON_GPU, counting, cp, no_syncs, stand_in_only
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import grad, hvp, jacfwd, jit, make_jvp
from fwdgrad.containers import map_leaves
from fwdgrad.extend import primitive
from fwdgrad.jit import cuda
from fwdgrad.jit.elementwise import ELEMENTWISE, UFUNCS
from fwdgrad.jit.fuse import Instruction
from fwdgrad.jit.loops import Address, Loops

pytestmark = pytest.mark.skipif(not (ON_GPU or shutil.which("g++")), reason="needs a GPU or g++")
FLOATS = [np.float64, np.float32]


# The stand-in runs threads in order, which would hide a kernel that relies on that.
BACKWARDS = """
struct Place { unsigned x, y; };
#define threadIdx (Place{blockDim.x - 1 - threadIdx.x, 0})
#define blockIdx (Place{gridDim.x - 1 - blockIdx.x, gridDim.y - 1 - blockIdx.y})
"""


@pytest.fixture(params=["", BACKWARDS], ids=["forwards", "backwards"])
def either_order(request, monkeypatch):
    monkeypatch.setattr(cuda, "PRELUDE", cuda.PRELUDE + request.param)


def uniform(*shape, seed=0, dtype=np.float64):
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape).astype(dtype)


def to_gpu(tree):
    return map_leaves(lambda x: cp.asarray(x) if isinstance(x, np.ndarray) else x, tree)


def to_host(tree):
    return map_leaves(lambda x: x.get() if isinstance(x, cp.ndarray) else x, tree)


def check(f, *args):
    """Record at one point, and compare with NumPy at another, which the kernels have to compute."""
    compiled, on_gpu = jit(f), to_gpu(args)
    compiled(
        *to_gpu([x * x if np.asarray(x).dtype.kind == "f" and np.ndim(x) else x for x in args])
    )
    with no_syncs():
        found = compiled(*on_gpu)
    expected = f(*args)
    assert all(isinstance(x, cp.ndarray) for x in leaves(found))
    assert outline(to_host(found)) == outline(expected)
    single = any(getattr(x, "dtype", None) == np.float32 for x in args)
    assert_close(to_host(found), expected, 2e-5 if single else 1e-11, "compiled", scale=1.0)
    assert_close(to_host(on_gpu), args, 0, "arguments")
    return compiled


def kernels(compiled, *args):
    return compiled.source(*to_gpu(args)).count("__global__")


def with_tangent(f):
    return lambda x: make_jvp(f)(x)(np.cos(x))


def wave(x):
    return np.sum(np.tanh(np.roll(x, 1) * x[::-1]) / (1 + x**2))


# ----- Loops -----


@pytest.mark.parametrize("dtype", FLOATS)
def test_broadcasting_rolls_slices_and_joins(dtype):
    def f(x, row, column):
        rolled = np.roll(x, 2, 1) - np.roll(x, -1, 0) * np.roll(row, 3)
        joined = np.concatenate([np.sin(x), x[:, ::-2] * column], 1), np.stack([row, row[::-1]])
        return rolled, x[1:, ::2].T * 2, np.where(x > row, column, 0.5), joined, x.T, x > 1

    check(f, *[uniform(*shape, dtype=dtype) for shape in [(37, 21), (21,), (37, 1)]])


def test_a_thread_takes_several_iterations_or_tiles(monkeypatch, either_order):
    monkeypatch.setattr(cuda, "_MAX_BLOCKS", 2)
    check(lambda x: (np.exp(x).T[::-1] + 1, x.sum(0), x.max(1)), uniform(300, 130))


def test_a_jvp_of_elementwise_work_and_a_sum_takes_two_passes():
    x = uniform(20_001)
    assert kernels(check(lambda x: make_jvp(wave)(x)(x), x), x) == 2


def test_scalar_code_is_one_kernel():
    def f(p):
        a, b = p[0], p[1]
        for _ in range(10):
            a, b = a + 0.1 * b, b - 0.1 * np.sin(a)
        return a, b

    assert kernels(check(lambda p: make_jvp(f)(p)(p), uniform(2)), uniform(2)) == 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_operation_at_special_values(dtype):
    ufuncs = [entry.evaluate for entry in UFUNCS.values() if "f" in entry.kinds]

    def f(*xs):
        literals = {"inf": np.minimum(xs[0], np.inf), "nan": np.where(xs[0] > 0, np.nan, -np.inf)}
        return {ufunc.__name__: ufunc(*xs[: ufunc.nin]) for ufunc in ufuncs} | literals

    special = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 3.0, 1e-30, 1e30]
    x, y = np.array(list(itertools.product(special, repeat=2)), dtype).T.copy()
    compiled = jit(f)
    compiled(*cp.ones((2, len(x)), dtype))
    found = to_host(compiled(*to_gpu((x, y))))
    with np.errstate(all="ignore"):
        for name, expected in f(x, y).items():
            assert_allclose(found[name], expected, 16 * np.finfo(dtype).eps, err_msg=name)


@pytest.mark.cupy_wheel
@pytest.mark.skipif(not nvrtc.available(), reason="NVRTC is not installed")
def test_nvrtc_accepts_every_operation_in_every_dtype():
    forms = []
    for (name, entry), code in itertools.product(ELEMENTWISE.items(), "?ilfd"):
        is_for_host = name.startswith(
            ("special", "from_parts")
        )  # SciPy's code, and complex numbers
        if (dtype := np.dtype(code)).kind in entry.kinds and not is_for_host:
            body = (
                Instruction("load", dtype, access=Address(0, (1,), (0,))),
                Instruction(name, dtype, (0, 0, 0)),
                Instruction("store", dtype, (1,), False, Address(1, (1,), (0,))),
            )
            loops = Loops((2**33 if code == "d" else 9,), (False,), 1, body)
            forms.append(cuda.Form(loops, (False, False), ((0, False), (1, True))))
    nvrtc.check(cuda.render(forms), ["--fmad=false"])


@pytest.mark.parametrize("shape", [(9001,), (3, 5001), (5001, 3), (9, 33, 17)], ids=str)
def test_reductions_along_any_axes(shape):
    axes = [c for n in range(len(shape)) for c in itertools.combinations(range(len(shape)), n + 1)]

    def f(x):
        ops = np.sum, np.prod, np.max, np.min
        return [[op(x, axis) for op in ops] + [np.sum(x > 1, axis)] for axis in axes]

    x = 1 + (uniform(*shape) - 1) / 100
    compiled = check(f, x)
    x.flat[x.size // 3] = np.nan
    assert_close(to_host(compiled(cp.asarray(x))), f(x), 1e-11, "with a NaN")


def test_float32_reductions():
    check(lambda x: (x.mean(), x.var(0), x.max(1, keepdims=True) - x), uniform(90, 70, dtype="f"))


@pytest.mark.parametrize("shape", [(10**7,), (4, 10**7), (10**7, 4), (3000, 3000)], ids=str)
def test_a_large_reduction_occupies_many_blocks(shape):
    for axis in range(len(shape)):
        tiling = cuda.Tiling.of(shape, [d == axis for d in range(len(shape))])
        assert tiling.tiles * cuda.reduction_parts(shape, (axis,)) >= 512


# ----- Indices -----

REPEATED = np.array([4, -1, 4, 0, 9, 4, 2])


def written(x, index):
    y, z = np.copy(x), np.copy(x)
    y[index] = np.cos(x[:7])
    np.add.at(z, index, np.sin(x[:7]))
    return y, z, x[index], x[index[:3], index[2:5] % 3]


def test_gathers_and_scatters_with_repeated_positions(either_order):
    x = uniform(10, 3)
    check(written, x, REPEATED)
    check(with_tangent(lambda x: written(x, REPEATED)), x)
    check(grad(lambda x, index: np.sum(x[index] ** 3)), x.astype("f"), REPEATED)


def test_distinct_positions_and_slices_are_written_by_kernels(either_order):
    def f(x):
        y = np.copy(x)
        y[np.array([5, 1, -2])] = np.cos(x[:3])
        y[1:] += y[:-1]
        y[0] = y[3] * y[4]
        return y

    compiled, x = check(f, uniform(10)), cp.ones(10)
    with counting() as counted:
        compiled(x)
    assert counted.uploads == 0


def test_indices_from_the_host():
    compiled, x = jit(lambda x, i, index: x[i] * x[index]), uniform(10)
    compiled(cp.asarray(x), 0, REPEATED * 0)
    with no_syncs():
        found = compiled(cp.asarray(x), -3, REPEATED)
    assert_allclose(found.get(), x[-3] * x[REPEATED])
    with pytest.raises(IndexError):
        compiled(cp.asarray(x), 10, REPEATED)


def test_an_index_array_wraps_around_as_in_cupy():
    compiled, x = jit(lambda x, index: x[index]), cp.arange(5.0)
    compiled(x, cp.array([0, 1, 2]))
    assert_array_equal(compiled(x, cp.array([7, -6, 10**12])).get(), [2, 4, 0])


# ----- Calls, constants and operators -----


def test_steps_that_stay_with_cupy():
    def f(x):
        product = np.tanh(x[::-1].T @ np.roll(x, 1, 0))
        return np.cumsum(product[1:], 1), np.sort(x, 0), np.abs(np.exp(1j * x) + 1), x[:0]

    check(with_tangent(f), uniform(20, 15))


def test_constants_are_frozen_and_uploaded_once():
    weights, matrix = cp.asarray(uniform(40, seed=1)), cp.asarray(uniform(40, 40, seed=2))
    compiled, x = (
        jit(lambda x: (matrix @ (x * weights)[REPEATED[0] + np.arange(40) % 9], weights)),
        cp.ones(40),
    )
    expected = to_host(compiled(x))
    weights[:], matrix[:] = 0, 0
    with counting() as counted:
        found = compiled(x)
    assert (counted.uploads, counted.syncs) == (0, 0)
    assert_close(to_host(found), expected, 1e-13, "frozen")


@pytest.mark.parametrize("dtype", FLOATS)
def test_operators(dtype):
    def f(x):
        return jacfwd(lambda x: np.sin(x) * wave(x))(x), grad(wave)(x), hvp(wave)(x, x**2)

    check(f, uniform(12, dtype=dtype))


def test_results_are_fresh_and_arguments_may_be_strided():
    compiled, x = jit(lambda x: {"same": x, "twice": 2 * x}), cp.asarray(uniform(6, 8))[::2].T
    first, second = [compiled(x) for _ in range(3)][1:]
    first["same"][:], first["twice"][:] = 0, 0
    assert_array_equal(second["same"].get(), uniform(6, 8)[::2].T)
    assert_array_equal(second["twice"].get(), 2 * x.get())


def ramp(a):
    return cp.get_array_module(a).linspace(0.5, 1.5, a.shape[-1], dtype=a.dtype)


def new_axis(a, b, k):
    return a[..., None] * cp.get_array_module(a).array([0.5, 1.0]) if a.ndim < 3 else a


@settings(max_examples=settings().max_examples // 10)
@given(programs.programs())
def test_random_programs(program):
    def f(x):
        energy = grad(lambda x: sum(np.mean(np.sin(y)) for y in program(x)))
        return with_tangent(program)(x), energy(x)

    with mock.patch("programs.ramp", ramp), mock.patch.dict(programs.STEPS, new_axis=new_axis):
        check(f, program.point(0))


# ----- The host's share -----


@pytest.mark.parametrize("dtype, kind", [("d", float), ("f", float), ("f", int), ("d", np.float32)])
def test_host_scalars_are_parameters(dtype, kind):
    runs = []

    def f(x, dt):
        runs.append(dt)
        for _ in range(3):
            x = x + 1 / dt * np.sin(x) if dt > 0 else x
        return x, dt / 2

    compiled, x = jit(f), uniform(30, dtype=dtype)
    on_gpu = cp.asarray(x)
    compiled(on_gpu, kind(3))
    with counting() as counted:
        found, half = compiled(on_gpu, kind(5))
    assert (len(runs), counted.syncs, counted.uploads, counted.launches) == (1, 0, 0, 1)
    assert (type(half), half) == (type(kind(5) / 2), 2.5)
    assert_allclose(found.get(), f(x, kind(5))[0], 1e-6, strict=True)
    assert_array_equal(compiled(on_gpu, kind(-1))[0].get(), x)


def test_a_host_scalar_may_fill_an_array():
    def f(x, t):
        y = np.copy(x)
        y[1:3] = t
        return y, np.full_like(x, t), np.clip(x, t, 2 * t), np.where(x > 1, x, t), x**t

    check(f, uniform(6, dtype="f"), 0.7)


def test_python_raises_its_own_errors():
    compiled = jit(lambda x, dt: x * (1 / dt))
    compiled(cp.ones(3), 2.0)
    with pytest.raises(ZeroDivisionError):
        compiled(cp.ones(3), 0.0)


def test_host_arguments_with_device_constants():
    data = cp.asarray(uniform(50))
    compiled = jit(lambda t: make_jvp(lambda t: cp.sum(cp.sin(data * (2 * t))))(t)(1.0))
    compiled(0.3)
    with no_syncs():
        found = compiled(0.7)
    x = uniform(50)
    assert_allclose(to_host(found), [np.sin(1.4 * x).sum(), (2 * x * np.cos(1.4 * x)).sum()])


def test_values_that_change_sides():
    def f(x, w):
        total = cp.sum(x * cp.asarray(np.exp(w)))
        return total.item() * w, cp.asnumpy(x + 1), total

    compiled = jit(f)
    compiled(cp.ones(4), np.ones(4))
    found, expected = [g(cp.arange(4.0), uniform(4)) for g in (compiled, f)]
    assert [type(x) for x in found] == [np.ndarray, np.ndarray, cp.ndarray]
    assert_close(to_host(found), to_host(expected), 1e-13, "mixed")


def test_one_function_serves_both_sides():
    compiled = jit(wave)
    assert "__global__" in compiled.source(cp.ones(5))
    assert "__global__" not in compiled.source(np.ones(5))
    assert [type(compiled(xp.ones(5))) for xp in (cp, np)] == [cp.ndarray, np.float64]


# ----- Guards and failures -----


def halved_until_small(x):
    while np.max(x) > 1:
        x = x / 2
    return np.cumsum(x) if x[0] > 0 else -x


def test_guards_share_one_flag():
    compiled = jit(halved_until_small)
    for x in ([3.0, 1.0], [0.5, 0.25], [-1.0, 3.0], [0.75, 0.5], [2.5, 1.0]):
        assert_allclose(compiled(cp.array(x)).get(), halved_until_small(np.array(x)))
    x = cp.array([3.5, 1.0])
    with counting() as counted:
        compiled(x)
    assert counted.syncs == 1


def test_masks_and_integers_that_depend_on_the_data():
    def f(x):
        return np.sum(x[x > 1]), x[: int(x[0])] * float(x[1])

    compiled = jit(f)
    for x in np.array([[2, 0, 3, 1], [2.5, 0, 0, 4], [3, 0, 3, 1], [2, 0.5, 3, 1], [2, 0, 3, 3]]):
        assert_close(to_host(compiled(cp.asarray(x))), f(x), 1e-14, f"at {x}")


def test_a_python_step_waits_for_its_guard():
    seen = []

    @primitive
    def positive_only(x):
        seen.append(float(x.min()))
        return x + 1

    compiled = jit(lambda x: positive_only(x) if x.min() > 0 else x)
    for sign in (1, 1, -1):
        compiled(sign * cp.ones(3))
    assert seen == [1, 1]


@stand_in_only
def test_if_nvrtc_fails_it_warns_once_and_runs_uncompiled(monkeypatch):
    monkeypatch.setattr(cuda, "PRELUDE", "no such thing;")
    compiled = jit(lambda x: np.sin(x) * 2)
    with pytest.warns(RuntimeWarning, match="NVRTC failed") as caught:
        for x in (uniform(3), uniform(3, seed=1), uniform(4)):
            assert_allclose(compiled(cp.asarray(x)).get(), np.sin(x) * 2)
    assert len(caught) == 1
