"""What a call leaves in the user's objects, and what becomes of traced values in text."""

import collections
import dataclasses
import decimal
import functools
import io
import json
import logging
import math
import pickle
import sys
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fwdgrad import DifferentiationError, deriv, grad, hvp, jacfwd, jit, stop_gradient

X = np.array([0.7, 1.3, 2.1])
BEST = None


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object = None


class Counter:
    last = None


def is_real(x, kind):
    """Not by isinstance, for which a handle passes."""
    return issubclass(type(x), kind)


@pytest.mark.parametrize(
    "operator", [grad, jacfwd, lambda f: jit(grad(f)), lambda f: lambda x: hvp(f)(x, x)]
)
def test_the_users_objects_hold_plain_values_afterwards(operator):
    log, recent, holder, slotted = [], collections.deque(), types.SimpleNamespace(), Slotted()
    latest = None

    def f(x):
        global BEST
        nonlocal latest
        holder.state = 2 * x
        holder.tail = holder.state[1:]
        BEST = latest = slotted.value = Counter.last = loss = x @ x
        log.append({"step": (1, float(loss))})
        recent.append(x[0])
        return loss

    operator(f)(X)
    for loss in (BEST, latest, slotted.value, Counter.last, log[0]["step"][1]):
        assert is_real(loss, float)
        assert loss == X @ X
    assert is_real(recent[0], np.float64)
    assert type(holder.state) is type(holder.tail) is np.ndarray
    holder.tail[0] = 0
    assert_array_equal(holder.state, [1.4, 0, 4.2])
    assert type(pickle.loads(pickle.dumps(latest))) is np.float64
    assert deriv(lambda y: y * y)(latest) == 2 * latest


def test_a_long_log_is_plain_after_an_error():
    log = [0.0] * 100_000

    def f(x):
        log.extend(x * i for i in range(30_000))
        raise KeyError

    with pytest.raises(KeyError):
        deriv(f)(1.0)
    assert all(is_real(entry, float) for entry in log)


def left_by_a_call():
    kept = types.SimpleNamespace(work=np.ones(3))

    def f(x):
        kept.number, kept.array, kept.work[0] = x[0], 2 * x, x[0]
        return x[0]

    grad(f)(X)
    return kept


@pytest.mark.parametrize(
    "use",
    [
        lambda kept: kept.number * 2,
        lambda kept: math.sin(kept.number),
        lambda kept: np.sum([kept.number, 1.0]),
        lambda kept: float(kept.number),
        lambda kept: kept.number.real,
        lambda kept: kept.array.sum(),
        lambda kept: kept.array.copy()[1],
        lambda kept: kept.work[0],
        lambda kept: kept.work @ X,
    ],
)
def test_a_leftover_is_no_constant(use):
    kept = left_by_a_call()
    with pytest.raises(DifferentiationError, match="earlier differentiation"):
        deriv(lambda y: y * use(kept))(1.0)


@pytest.mark.parametrize(
    "use",
    [
        lambda kept: kept.number < 1,
        lambda kept: len(f"{kept.number:.3f} {kept.array}"),
        lambda kept: stop_gradient(kept.number) + stop_gradient(kept.array)[0],
        lambda kept: kept.work[1:].sum(),
        lambda kept: kept.work.fill(X[0]) or kept.work.sum(),
        lambda kept: kept.array.__setitem__(..., 2 * X) or kept.array.sum(),
    ],
)
def test_a_leftover_may_be_compared_printed_or_overwritten(use):
    kept = left_by_a_call()
    assert_allclose(deriv(lambda y: y * use(kept))(1.0), use(left_by_a_call()))


def test_an_array_that_was_refilled_between_calls_is_a_constant():
    kept = left_by_a_call()
    kept.work[0] = 5
    assert deriv(lambda y: y * kept.work.sum())(1.0) == 7


def test_a_cache_keeps_nothing_traced():
    model = types.SimpleNamespace(k=1.0)
    by_argument = functools.cache(lambda k: math.exp(k))
    by_closure, unconverted = (
        functools.cache(lambda: math.exp(model.k)),
        functools.cache(lambda: model.k),
    )

    def f(k):
        model.k = k
        return by_argument(k) + by_closure() + unconverted()

    for k in (1.0, 1.0, 2.0):
        assert_allclose(deriv(f)(k), 2 * math.exp(k) + 1)


# ----- Text -----


@pytest.mark.parametrize(
    "through_text",
    [
        lambda t: float(f"x = {-t:.3e}".split("=")[1]),
        lambda t: json.loads(json.dumps({"t": t}))["t"],
        lambda t: eval(f"2 * {t}"),
        lambda t: np.float32(str(t)),
        lambda t: float(f"T{t:.6f}{t:.6f}"[1:9]),
        lambda t: float(f"{1e4 * t:,.2f}".replace(",", "")),
        lambda t: np.zeros(1).__setitem__(0, str(t)) or 0,
        lambda t: float(decimal.Decimal(str(t))),
        lambda t: np.array(["%.5f" % t]).astype(float)[0],  # noqa: UP031
        lambda t: np.loadtxt(io.StringIO(f"{t} 1"))[0],
        lambda t: np.fromstring(str(t * X)[1:-1], sep=" ")[0],
    ],
)
def test_a_number_from_text_is_refused(through_text):
    with pytest.raises(DifferentiationError, match="from text"):
        deriv(lambda x: x + through_text(x / 7))(3.0)


def test_other_numbers_can_be_read():
    assert deriv(lambda x: x * len(f"{x}") * float("0.25") * json.loads("[2.5]")[0])(3.0) == 1.875


def test_jit_does_not_freeze_a_number_from_text():
    compiled = jit(lambda x: float(f"{x:.2f}"))
    with pytest.warns(RuntimeWarning, match="text"):
        assert [compiled(1.234), compiled(2.345678)] == [1.23, 2.35]


class Reading:
    def __init__(self, value):
        self.value = value

    def __repr__(self):
        return "<%.1f>" % self.value  # noqa: UP031


def test_printing_and_logging_show_the_values(capsys, caplog):
    def f(x):
        work = np.zeros(2)
        work[0] = x
        print(work, f"{work}", "%s" % work, Reading(x), f"{Reading(x)!r}")  # noqa: UP031
        logging.getLogger("model").warning("%.2f %s", x, work)
        return x

    for run in (f, deriv(f)):
        run(1.5)
    plain, traced = capsys.readouterr().out.splitlines()
    assert plain == traced
    plain, traced = ((record.getMessage(), record.lineno) for record in caplog.records)
    assert plain == traced


# ----- Integers, and errors that are caught -----


@pytest.mark.parametrize(
    "count",
    [
        lambda n: len(range(1, 2 * n**2 - 1)),
        lambda n: np.zeros((n, n + 1)).size,
        lambda n: np.linspace(0, 1, n).sum(),
        lambda n: np.arange(9.0)[n] + [1, 2, 3, 4][n] + len([0] * n),
        lambda n: np.arange(9.0)[n // 2 : -n].sum(),
    ],
)
@pytest.mark.parametrize("wrap", [lambda g: g, jit])
def test_an_integer_input_counts_and_has_a_derivative(count, wrap):
    gradient = wrap(grad(lambda p: p["a"] * count(p["n"]) + p["n"] ** 2))
    for n in (3, 2):
        assert gradient({"a": 2.0, "n": n}) == {"a": count(n), "n": 2 * n}


def test_an_input_of_integers_indexes():
    found = grad(lambda p: p["x"][p["at"]].sum() + X[p["at"][0]])(
        {"x": X, "at": np.array([2, 2, 0])}
    )
    assert_array_equal(found["x"], [1, 0, 2])


def test_a_float_does_not_count():
    with pytest.raises(TypeError, match="integer"):
        grad(lambda n: len(range(n / 1)) * n)(3)


@pytest.mark.skipif(sys.version_info >= (3, 12), reason="a handle then has a buffer, and no error")
def test_jit_runs_uncompiled_what_catches_an_error_of_recording():
    def f(x):
        try:
            return np.frombuffer(x).sum()
        except Exception:
            return 1e10

    with pytest.warns(RuntimeWarning, match="uncompiled"):
        assert_allclose(jit(f)(X), X.sum())
