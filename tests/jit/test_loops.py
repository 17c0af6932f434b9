"""Python's loops and branches under jit: they are staged, and give what Python gives."""

import dataclasses
import gc
import itertools
import math
import os
import signal
import subprocess
import sys
import tracemalloc
import types
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from backends import needs_compiler, using
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, special

from fwdgrad import (
    custom_jvp,
    custom_vjp,
    flatten,
    grad,
    hessian,
    hvp,
    jacfwd,
    jacrev,
    jit,
    make_hvp,
    value_and_grad,
)
from fwdgrad.jit import residuals

pytestmark = needs_compiler

N = 30
P = np.array([0.3, 0.8, 1.5])
POINTS = [P, P * [1.3, 0.7, 1.1], P * [0.6, 1.2, 0.8]]
DATA = np.random.default_rng(0).normal(size=N + 5)
STAGED, UNSTAGED = {}, {}


def staged(f):
    return STAGED.setdefault(f.__name__, f)


def unstaged(f):
    return UNSTAGED.setdefault(f.__name__, f)


def assert_same(derivative, compiled=None):
    compiled = compiled or jit(derivative)
    for p in POINTS:
        found, expected = (flatten(g(p.copy()))[0] for g in (compiled, derivative))
        assert_allclose(found, expected, rtol=1e-9, atol=1e-12)
    return compiled


def counted(f):
    def run(*args):
        run.count += 1
        return f(*args)

    run.count = 0
    return run


@staged
def thresholds(p):
    store, total = 0, 0
    for day, rain in enumerate(DATA):
        if rain > 0 and day % 7:
            store += p[1] * rain
        elif not -1 < rain < 0.5 or store > p[2]:
            continue
        spill = max(store - p[2], 0)
        store -= spill + min(p[0] * store, 0.4) if store > 0.1 else 0
        total += spill**2 + store
    return total


def newton(a):
    y = 1.0
    for _ in range(50):
        y -= (step := (y**3 - a) / (3 * y * y))
        if abs(step) < 1e-13:
            return y
    raise ArithmeticError("no convergence")


@staged
def a_solve_in_each_step(p):
    t, y = 0.0, 1.0
    while True:
        y += 0.1 * (newton(p[2] + y * y) - p[1] * y)
        t += 0.1 + 0.1 * p[0]
        if t > 3:
            break
    return y


@staged
def a_search_with_an_else(p):
    for i in reversed(range(2, N, 2)):
        if DATA[i] > p[2] - 0.3:
            found = p[0] * DATA[i]
            break
    else:
        found, i = p[1], -1
    return found**2 * i


class Body:
    __slots__ = ("_speed", "place")

    def __init__(self):
        self.place, self._speed = 1.0, 0.0

    @property
    def speed(self):
        return self._speed

    @speed.setter
    def speed(self, value):
        self._speed = value


class Spring(Body):
    def __init__(self, stiffness):
        super().__init__()
        self.__stiffness, self.totals = stiffness, {"work": 0.0}

    def step(self):
        if self.place > -0.5:
            self.speed -= 0.2 * self.__stiffness * self.place
        self.place += 0.2 * self.speed
        self.totals["work"] += self.speed**2


@staged
def state_in_objects(p):
    springs = [Spring(p[0]), Spring(p[2])]
    for _ in range(N):
        for spring in springs:
            spring.step()
    return sum(spring.totals["work"] for spring in springs)


class State(NamedTuple):
    x: float
    v: np.ndarray


@dataclasses.dataclass
class Vector:
    x: float
    y: float

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)


@staged
def state_that_is_made_anew(p):
    state, place, ys = State(p[0], np.ones(2)), Vector(0.0, 1.0), [1.0, p[1]]
    for _ in range(N):
        state = state._replace(x=np.sin(state.x) + p[1]) if state.x < 9 else state
        place += Vector(0.1 * place.y * p[2], -0.1 * place.x)
        ys = [0.9 * a + 0.1 * b for a, b in zip(ys, reversed(ys))]
    return state.x * place.x + ys[0] ** 2


@staged
def two_buffers_in_turn(p):
    u, v = np.linspace(0, 1, 8) * p[2], np.zeros(8)
    for i in range(N):
        v.fill(0.5)
        np.add(u[1:-1], p[0] * (u[2:] - 2 * u[1:-1] + u[:-2]), out=v[1:-1])
        v[v > 1.2] = 1.2
        v[0] = p[1] * DATA[i]
        u, v = v, u
    return u @ v


@staged
def lists_that_grow_and_are_read(p):
    xs, pairs, arrays, y = [1, p[0]], [], [], np.ones(2)
    for i in range(N):
        xs.append(p[1] * xs[-1] - 0.3 * xs[i] + 0.01 * len(xs))
        y = np.cos(y * p[:2])
        arrays += [y]
        if DATA[i] > 0:
            pairs.append((i, xs[-1]))
    return sum(xs) + np.sum(np.vstack(arrays) ** 2) + np.array(pairs)[:, 1].sum() + max(xs[2:])


@staged
def a_list_as_an_array(p):
    ys, weights = [0.0] * N, [0.1 * k for k in range(N)]
    for i in range(1, N):
        ys[i] = p[1] * ys[i - 1] + p[0] * weights[i]
    return math.fsum(y * y for y in ys)


@staged
def a_cholesky_factor_by_hand(p):
    a = np.exp(-p[1] * np.subtract.outer(DATA[:10], DATA[:10]) ** 2) + p[0] * np.eye(10)
    lower = np.zeros((10, 10))
    for j in range(10):
        lower[j, j] = math.sqrt(a[j, j] - np.sum(lower[j, :j] ** 2))
        for i in range(j + 1, 10):
            lower[i][j] = (a[i, j] - lower[i, :j] @ lower[j, :j]) / lower[j, j]
        lower[j, j + 1 :] -= 0.01 * a[j, j + 1 :]
    return np.sum(lower**3)


@staged
def windows_that_move(p):
    image, out = np.outer(DATA[:12], DATA[:12]) * p[0], np.zeros(3 * N)
    for i, j in itertools.product(range(10), range(3)):
        out[3 * i : 3 * i + 3] += np.tanh(image[i : i + 3, j : j + 3] @ p)
        out[-i - 1] += np.mean(DATA[max(0, i - 3) : i + 1] * p[1])
    return out @ out


@staged
def whole_numbers(p):
    seed, total = 7, 0.0
    for k in range(N):
        seed = (seed * 1103515245 + 12345) % 2**31
        quotient, rest = divmod(seed >> 8, 13)
        total += (-1) ** k * DATA[rest] * p[int(abs(DATA[k]) * p[2]) % 3] * (quotient & 1)
        total += (p[2] * k) % 0.7 + round(p[2] * k + 0.003) + math.floor(DATA[k]) * p[0] ** 2
    return total


@staged
def small_matrices(p):
    cov, total = np.eye(4), 0.0
    for i in range(N):
        cov = p[1] * np.linalg.inv(cov + np.outer(DATA[i : i + 4], DATA[i : i + 4])) + np.eye(4)
        total += np.linalg.slogdet(cov)[1] + np.linalg.det(cov) + np.linalg.cholesky(cov)[2, 1]
        total += np.linalg.solve(cov, DATA[:4])[0] + linalg.solve_triangular(cov, DATA[:4])[1]
    return total


@staged
def calls_of_python(p):
    u, matrix = p[0] * np.resize(DATA, 160), np.resize(DATA, (160, 160)) / 100
    for _ in range(N):
        u = (
            np.fft.irfft(np.fft.rfft(u) * p[1])
            + np.sin(matrix @ np.sort(u))
            + 0.01 * u[np.argmax(u)]
        )
    return u @ u


@staged
def special_functions(p):
    y = 0.2
    for x in DATA:
        y = special.expit(y + p[0] * x) + 0.1 * special.gammaln(p[2] + y) + 0.1 * math.erf(y)
        y += 0.1 * special.j0(y) + 0.01 * np.logaddexp(y, p[1])
    return y


@staged
def complex_numbers(p):
    return abs(
        sum(np.sin(p[0] * x + 0.3j) ** 2 / np.sqrt(p[2] + 1j * k) for k, x in enumerate(DATA))
    )


@custom_jvp
def clipped_slope(x):
    return x


clipped_slope.defjvp(lambda xs, gs: (clipped_slope(*xs), gs[0] * (0.5 if xs[0] > 0.4 else 1.0)))
halved = custom_vjp(lambda x: np.sin(x))
halved.defvjp(lambda x: (np.sin(x), x), lambda x, ct: (0.5 * ct * np.cos(x),))


@staged
def rules_of_the_users(p):
    y = p[0]
    for x in DATA:
        y = clipped_slope(y * p[1]) + halved(y + x)
    return y


@staged
def a_gradient_in_each_step(p):
    def energy(x):
        return sum((x[0] - p[0] * d) ** 2 + np.cos(x[1] * p[1] + d) for d in DATA) / N

    x = np.ones(2)
    for _ in range(N):
        x = x - 0.1 * grad(energy)(x)
    return x @ x


@staged
def a_side_that_would_fail(p):
    total = 0.0
    for i, x in enumerate(DATA.tolist()):
        if (gap := x - float(p[0])) > 0:
            total += math.log(gap) + np.sqrt(gap) + gap**0.5
        if i < 3:
            total += p[i] ** 2 / (x if i else 1)
        if total > 1e9:
            raise OverflowError
    return total


@staged
def a_square_of_a_modulus_at_zero(p):
    size = 0.0
    for i in range(N):
        size = np.linalg.norm(p[:2] - p[:2].round(9) * 1.0 + 0 * i) if i > 3 else size
    return size**2 + p[2] ** 3


@pytest.mark.parametrize("name", STAGED)
@pytest.mark.parametrize("mode", [value_and_grad, jacfwd, lambda f: lambda p: hvp(f)(p, P)])
def test_it_is_staged_and_recorded_once(name, mode):
    f = counted(STAGED[name])
    compiled = jit(mode(f))
    assert "while (" in compiled.source(P) and f.count == 1
    assert_same(mode(STAGED[name]), compiled)
    assert f.count == 1


@pytest.mark.parametrize("f", [thresholds, a_solve_in_each_step, windows_that_move])
@pytest.mark.parametrize(
    "mode",
    [
        hessian,
        lambda f: jacrev(jacrev(f)),
        lambda f: jacrev(jacfwd(f)),
        lambda f: lambda p: make_hvp(f)(p)[0](P),
    ],
)
def test_nested_modes(f, mode):
    assert "while (" in assert_same(mode(f)).source(P)


@pytest.mark.parametrize("mode", [value_and_grad, hessian, lambda f: jacrev(jacrev(f))])
@pytest.mark.parametrize("length", [1000, 1024])
def test_reverse_mode_runs_blocks_again_if_it_cannot_keep_all(mode, length, monkeypatch):
    def f(p):
        u = np.linspace(0, p[2], 300)
        for i in range(length):
            u = u + 0.01 * p[0] * np.sin(np.roll(u, 1) * p[1])
            if u[i % 300] > 1:
                u[i % 300] *= 0.9 * newton(1 + u[0])
        return u @ u

    def peak(derivative):
        tracemalloc.start()
        try:
            return derivative(P), tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()

    expected, much = peak(keeping := jit(mode(f)))
    monkeypatch.setattr(residuals, "MOST_BYTES", 1000)
    found, little = peak(recomputing := jit(mode(f)))
    assert_allclose(flatten(found)[0], flatten(expected)[0], rtol=1e-10)
    assert recomputing.source(P).count("while (") > keeping.source(P).count("while (")
    assert little < much / 2 or mode is not value_and_grad


def test_a_recurrence_against_its_closed_form():
    def f(p):
        u = np.ones(1_000_000)
        for i in range(1, len(u)):
            u[i] = u[i - 1] * p
        return u[-1]

    p, n = 1 + 1e-6, 999_999
    assert jit(grad(grad(f)))(p) == pytest.approx(n * (n - 1) * p ** (n - 2), rel=1e-9)


@unstaged
def draws(p):
    rng, y = np.random.default_rng(0), 0.0
    for _ in range(N):
        y = p[1] * y + rng.normal()
    return y * y


@unstaged
def an_iterator_from_outside(p):
    numbers, y = iter(DATA), 0.0
    for _ in range(N):
        y = p[1] * y + next(numbers)
    return y * y


@unstaged
def one_array_appended_many_times(p):
    y, history = np.ones(2), []
    for _ in range(N):
        y *= p[1:]
        history.append(y)
    return np.sum(history)


@unstaged
def one_list_appended_many_times(p):
    y, history = [1.0], []
    for _ in range(N):
        y[0] *= p[1]
        history.append(y)
    return np.sum(history)


@unstaged
def another_name_on_one_path(p):
    a, b = np.ones(2) * p[0], np.ones(2)
    chosen = a if p[1] > 0.7 else b
    chosen[0] = p[2]
    return a @ a + 3 * b @ b


@unstaged
def another_name_for_a_dict(p):
    a, b = {"x": p[0]}, {"x": 2.0}
    for x in DATA:
        chosen = a if x > p[0] else b
        chosen["x"] *= p[1]
    return a["x"] + 3 * b["x"]


@unstaged
def integers_beyond_64_bits(p):
    k, total = 1, 0
    for _ in range(60):
        k *= 3
        total += p[0] * (k % 7)
    return total


@unstaged
def a_caught_error(p):
    total = 0.0
    for x in DATA:
        try:
            total += math.log(x * float(p[0]))
        except ValueError:
            total += p[1]
    return total


@unstaged
def a_merged_number_as_a_name(p):
    k = 1 if p[0] > 0.25 else 2
    return getattr(types.SimpleNamespace(w1=p[1], w2=p[2]), f"w{k}")


@unstaged
def recursion(p, depth=0):
    return p[0] if p[2] * depth > 6 else p[1] * recursion(p, depth + 1)


@unstaged
def a_slice_that_is_cut_short(p):
    return sum(np.sum(DATA[i : i + 9] * p[0]) ** 2 for i in range(N + 5))


@unstaged
def a_function_without_source(p):
    return eval("lambda x, p: x * p[0] if x > p[1] else p[2]")(p[0] * 3, p)


@pytest.mark.filterwarnings("ignore:fwdgrad.jit runs")
@pytest.mark.parametrize("name", UNSTAGED)
@pytest.mark.filterwarnings("ignore::fwdgrad.SingularPointWarning")
def test_what_is_not_staged_is_still_right(name):
    assert_same(value_and_grad(UNSTAGED[name]))


def test_without_a_compiler():
    with using("numpy"), warnings.catch_warnings(action="ignore"):
        assert_same(value_and_grad(thresholds))


def test_a_long_loop_that_is_not_staged_says_where_and_why():
    def f(p):
        rng, y = np.random.default_rng(0), 0.0
        for _ in range(200_000):
            y = p * y + rng.normal()
        return y

    line = f.__code__.co_firstlineno + 2
    message = f"test_loops.py, line {line} .*normal.*draw all the numbers before"
    with pytest.warns(RuntimeWarning, match=message) as caught:
        assert jit(f)(0.5) == f(0.5)
    assert len(caught) == 1


def test_a_new_input_takes_the_other_side_without_a_new_recording():
    f = counted(lambda x: x**2 if x > 0 or x < -5 else max(-x, 1.0))
    slope = jit(grad(f))
    assert [slope(x) for x in (1.0, -2.0, -0.5, -6.0)] == [2, -1, 0, -12]
    assert f.count == 1


@pytest.mark.parametrize(
    ("step", "error"),
    [
        (lambda i, x: math.sqrt(20 - x * i), ValueError),
        (lambda i, x: 1 / (20 - x * i), ZeroDivisionError),
        (lambda i, x: math.exp(40 * x * i), OverflowError),
        (lambda i, x: DATA[int(2 * x * i)], IndexError),
        (lambda i, x: [1.0, 2.0, 3.0][int(x * i) // 9], IndexError),
        (lambda i, x: 7 // (20 - int(x * i)), ZeroDivisionError),
        (lambda i, x: np.linalg.inv(np.diag([1, 20 - x * i]))[0, 0], np.linalg.LinAlgError),
        (lambda i, x: newton(-1e300 if x * i > 20 else 2.0 + 0 * x), ArithmeticError),
    ],
)
@pytest.mark.parametrize("is_first_call", [True, False])
def test_an_error_in_a_step_is_pythons_own(step, error, is_first_call):
    def f(x):
        return sum(step(i, x) for i in range(N))

    compiled = jit(f)
    if not is_first_call:
        assert compiled(0.25) == pytest.approx(f(0.25))
    with pytest.raises(error):
        compiled(1.0)


def test_what_the_first_call_leaves_behind_is_true(capsys):
    model, work = types.SimpleNamespace(log=[]), np.zeros(N)

    def f(p):
        model.level = 0.0
        for i in range(N):
            model.level = work[i] = p[1] * model.level + DATA[i]
            model.log.append(model.level)
        print(f"{model.level:.6f}")
        return model.level

    f(P)
    expected = model.level, model.log.copy(), work.copy(), capsys.readouterr().out
    model.log.clear(), work.fill(0)
    jit(grad(f))(P)
    assert (model.level, model.log, capsys.readouterr().out) == (*expected[:2], expected[3])
    assert_array_equal(work, expected[2])


def test_a_second_attempt_starts_from_the_same_state():
    def run(wrap):
        model, rng = types.SimpleNamespace(calls=0, sums=np.zeros(2)), np.random.default_rng(0)

        def f(p):
            model.calls += 1
            model.sums += rng.normal(size=2)
            return integers_beyond_64_bits(p) * model.calls + model.sums.sum()

        return wrap(f)(P), model.calls

    assert run(jit) == pytest.approx(run(lambda f: f))


def test_ctrl_c_ends_a_compiled_loop(tmp_path):
    (script := tmp_path / "endless.py").write_text(
        "from fwdgrad import jit\n"
        "@jit\n"
        "def f(x):\n"
        "    while x > 0:\n"
        "        x = x / 2 + 1\n"
        "    return x\n"
        "f(-1.0)\n"
        "import os, signal, threading\n"
        "threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()\n"
        "try:\n"
        "    f(1.0)\n"
        "except KeyboardInterrupt:\n"
        "    print('while (' in f.source(-1.0), f(-2.0))\n"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, script],
        capture_output=True,
        text=True,
        timeout=120,
        env=environment,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert done.stdout == "True -2.0\n", done.stderr


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="it asks Linux what is loaded")
def test_a_library_is_unloaded_with_its_function():
    def loaded():
        gc.collect()
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.split()[5] for line in lines if os.environ["FWDGRAD_CACHE_DIR"] in line}

    jit(np.sin)(P)
    before, compiled = loaded(), jit(lambda x: 0.123456789 * x)
    compiled(P)
    assert len(loaded() - before) == 1
    del compiled
    assert loaded() <= before
