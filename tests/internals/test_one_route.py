"""Every step takes the route that the manual describes, and no speed-up changes what it gives."""

import math
import re
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import fwdgrad
from fwdgrad import DifferentiationError, deriv, grad, hvp, jacfwd, make_jvp, speed_ups
from fwdgrad.core import CONSTANT
from fwdgrad.definitions import as_primitive, define, definition_of, table
from fwdgrad.extend import defjvp, scale

X = np.array([0.3, 0.5, 0.9])  # as long as the batch, so that a wrong axis would still broadcast
A = np.arange(9.0).reshape(3, 3)


MANUAL = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()


def calls_during(run):
    """The file and the name of each function of ours that is called."""
    calls, package = [], Path(fwdgrad.__file__).parent

    def note(frame, event, _):
        if event == "call" and (file := Path(frame.f_code.co_filename)).is_relative_to(package):
            name = frame.f_code.co_qualname.rpartition("<locals>.")[2]
            calls.append((file.relative_to(package).as_posix(), name))

    sys.setprofile(note)
    try:
        run()
    finally:
        sys.setprofile(None)
    return calls


def sine(x):
    return np.sin(x)


def write(y):
    out = np.zeros((2, *np.shape(y)))
    out[1] = y
    return out


@pytest.mark.parametrize("x", [0.5, X, np.ones(300_000)], ids=["scalar", "small", "large"])
@pytest.mark.parametrize(("statement", "f"), [("np.sin(x)", sine), ("out[i] = y", write)])
def test_the_manual_follows_a_statement_to_its_rule(statement, f, x):
    section = MANUAL.split(f"### `{statement}`")[1].split("\n#")[0]
    route = re.findall(r"^\| `(\S+\.py)` \| `(.+?)` \|", section, re.MULTILINE)
    assert len(route) > 5
    with speed_ups.switched("on"):
        calls = iter(calls_during(lambda: deriv(f)(x)))
    assert [step for step in route if step not in calls] == []  # `in` also checks their order


@pytest.mark.parametrize("operator", [deriv, jacfwd, grad, lambda f: lambda x: hvp(f)(x, 1.0)])
@pytest.mark.parametrize(
    "step",
    [
        lambda y, a: y * 1.1,
        lambda y, a: -y,
        lambda y, a: abs(y),
        lambda y, a: math.sin(y),
        lambda y, a: np.sin(y),
        lambda y, a: a[1],
        lambda y, a: a.__setitem__(1, y) or y,
    ],
)
def test_each_spelling_of_a_step_passes_through_core(step, operator):
    def steps_in_core(count):
        def f(y):
            a = y * X
            for _ in range(count):
                y = step(y, a)
            return y

        return calls_during(lambda: operator(f)(0.5)).count(("core.py", "JVPTrace.process"))

    assert steps_in_core(6) - steps_in_core(1) >= 5


@pytest.fixture
def restored_definitions(monkeypatch):
    """Lets a test give rules to NumPy's functions."""

    def protect(*funcs):
        for definition in map(definition_of, funcs):
            for stage in ("choose", "on_handles", "on_boxes", "primitive"):
                monkeypatch.setattr(definition, stage, getattr(definition, stage))
            if definition.primitive:
                monkeypatch.setattr(
                    definition.primitive.rules, "jvp", definition.primitive.rules.jvp
                )

    return protect


@pytest.mark.parametrize("size", [3, 1000, 300_000])
@pytest.mark.parametrize("operator", [deriv, fwdgrad.elementwise_grad])
def test_a_users_rule_holds_for_every_size_and_spelling(size, operator, restored_definitions):
    restored_definitions(np.negative, np.absolute, np.cbrt, np.sinc, np.real_if_close)
    defjvp(np.negative, lambda g, ans, x: 7 * g)
    defjvp(np.absolute, lambda g, ans, x: 5 * g)
    defjvp(np.cbrt, lambda g, ans, x: g * np.max(x))  # it does not treat each entry by itself
    defjvp(np.sinc, lambda g, ans, x: 3 * g)  # in the place of a composite
    defjvp(np.real_if_close, lambda g, ans, x: 4 * g)  # and of code that is followed
    slopes = [(np.negative, 7), (lambda x: -x, 7), (np.abs, 5), (abs, 5), (np.cbrt, 2)]
    for f, slope in [*slopes, (np.sinc, 3), (np.real_if_close, 4)]:
        assert_array_equal(operator(f)(np.linspace(1, 2, size)), slope)


def test_a_function_cannot_be_defined_twice():
    before = table[id(np.sum)].on_boxes
    with pytest.raises(ValueError, match="twice"):
        define(np.sum, on_boxes=np.prod)
    assert table[id(np.sum)].on_boxes is before


def test_the_switch_turns_the_kernels_off_and_on():
    def kernels_used(setting, size):
        with speed_ups.switched(setting):
            calls = calls_during(lambda: deriv(lambda x: np.sin(x) * x)(np.ones(size)))
        return {name for _, name in calls} & {"in_threads", "_product"}

    assert kernels_used("on", 300_000) == kernels_used("forced", 8) == {"in_threads", "_product"}
    assert kernels_used("off", 300_000) == set()


def central_differences(f, x, h=1e-6):
    return np.stack([(f(x + h * e) - f(x - h * e)) / (2 * h) for e in np.eye(len(x))], -1)


@pytest.mark.parametrize(
    "f",
    [
        lambda x: A * x,
        lambda x: X * x[0] - np.float64(2) / x[1],
        lambda x: x[2] * x + x / x[0],
        lambda x: np.arctan2(x[0], x) + np.maximum(x[:, None], x[None, ::-1] + 0.05),
        lambda x: -x[1] + abs(-x) ** +x[2],
        lambda x: np.sign(x) * np.floor(4 * x + 0.1) + x,
        lambda x: np.real(np.exp(1j * x) / (x + 2j)),
        lambda x: np.multiply(np.ones(3), x) + np.ones((2, 1)) * x,
        lambda x: divmod(7 * x, x[0] + 1)[1] + np.outer(x, x)[1, -1],
        lambda x: special.erf(x) * special.beta(x[0], x),
    ],
)
def test_a_batch_through_elementwise_rules(f):
    assert_allclose(jacfwd(f)(X), central_differences(f, X), atol=1e-7)


def test_a_batch_keeps_the_dtype_of_its_value():
    x = X.astype(np.float32)
    assert_array_equal(jacfwd(lambda x: x * np.float64(2))(x), 2 * np.eye(3), strict=True)
    assert_array_equal(jacfwd(lambda x: x * 2.0)(x), 2 * np.eye(3, dtype="f"), strict=True)


@pytest.fixture
def rule_for_sinh(monkeypatch):
    monkeypatch.setattr(as_primitive(np.sinh).rules, "jvp", CONSTANT)  # restores ours afterwards
    return lambda rule: defjvp(np.sinh, rule)


def test_a_users_rule_for_a_ufunc_sees_one_tangent(rule_for_sinh):
    rule_for_sinh(lambda g, ans, x: g[::-1][::-1].reshape(len(x)) * np.cosh(x))
    assert_allclose(jacfwd(lambda x: np.sinh(x))(X), np.diag(np.cosh(X)))


def test_a_users_rule_for_a_ufunc_is_checked_for_linearity(rule_for_sinh):
    rule_for_sinh(lambda g, ans, x: g * g)
    with pytest.raises(DifferentiationError, match="not linear"):
        jacfwd(lambda x: np.sinh(x))(X)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.longdouble, np.complex64, complex])
@pytest.mark.parametrize("size", [1, 5, 100, 9000])
def test_scale_finds_a_nan_anywhere(dtype, size):
    for at in {0, size // 2, size - 1}:
        g, partial = np.full((size, 2), 2, dtype).T, np.ones((size, 2), dtype).T
        g[1, at], partial[1, at], partial[0, 0] = 0, np.nan, 1000
        expected = np.where(g == 0, 0, g * partial)
        assert_array_equal(scale(g, partial), expected, strict=True)


@pytest.mark.parametrize("part", [lambda x: x, lambda x: x[0], lambda x: x[0].item()])
def test_a_traced_value_has_the_attributes_of_its_value(part):
    names = {*dir(X), *dir(X[0]), *dir(0.5), "filename", "no_such_thing"}
    names = {name for name in names if not name.startswith("_")}
    missing = set()

    def f(x):
        for name in names:
            try:
                getattr(part(x), name)
            except AttributeError:
                missing.add(name)
            except (DifferentiationError, ValueError):
                pass  # it is there, but has no derivative or needs more axes
        return x

    make_jvp(f)(X)(X)
    assert {"filename", "no_such_thing"} <= missing
    assert {name for name in missing if hasattr(part(X), name)} == set()


def test_a_users_rule_for_a_function_that_gives_a_view(monkeypatch):
    entry = definition_of(np.flip)
    for stage in ("primitive", "on_boxes"):
        monkeypatch.setattr(entry, stage, getattr(entry, stage))
    defjvp(np.flip, lambda g, ans, x: 7 * g[::-1])
    assert_array_equal(make_jvp(np.flip)(X)(X)[1], 7 * X[::-1])


@pytest.mark.parametrize("step", [np.multiply, np.maximum, lambda x, y: x / y])
def test_an_array_of_traced_objects_is_no_constant(step):
    def f(x):
        objects = np.empty(3, object)
        objects[0], objects[1], objects[2] = x[2], x[1], x[0]
        return step(x, objects)

    with pytest.raises(DifferentiationError):
        make_jvp(f)(X)(X)
