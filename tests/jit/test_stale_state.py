"""What `jit` has frozen may change. It then says so, or follows, but is never silent."""

import functools
import math
import types
import warnings

import numpy as np
import pytest

from fwdgrad import grad, jit

SETTINGS = {"gain": 2.0}


class Fit:
    floor = 0.0

    def __init__(self):
        self.data, self.penalty, self.calls = np.array([1.0, 2.0]), 0.0, 0
        self.prior = types.SimpleNamespace(weights=[1.0, 1.0])
        self.table, self.label = np.ones(50_000), "unused"

    def loss(self, k):
        self.calls += 1
        fitted = np.sum((k - self.data) ** 2) + k * self.table.mean()
        return fitted + k * (self.penalty + self.floor + self.prior.weights[1] + SETTINGS["gain"])


CHANGES = {
    "penalty": lambda fit, patch: patch.setattr(fit, "penalty", 10.0),
    "data": lambda fit, patch: fit.data.fill(5.0),
    "table": lambda fit, patch: fit.table.fill(3.0),
    "weights": lambda fit, patch: (
        fit.prior.weights.insert(0, 1.0) or fit.prior.weights.insert(1, 4.0)
    ),
    "floor": lambda fit, patch: patch.setattr(Fit, "floor", 1.0),
    "gain": lambda fit, patch: patch.setitem(SETTINGS, "gain", 3.0),
    "SETTINGS": lambda fit, patch: patch.setitem(globals(), "SETTINGS", {"gain": 7.0}),
}


@pytest.mark.parametrize("name", CHANGES)
def test_a_change_is_named_once(name, monkeypatch):
    compiled = jit(grad((fit := Fit()).loss))
    before = compiled(1.0)
    CHANGES[name](fit, monkeypatch)
    with pytest.warns(RuntimeWarning, match=f"{name}.* has changed") as caught:
        assert compiled(1.0) == compiled(1.0) == before
    assert [w.filename for w in caught] == [__file__]


@pytest.mark.parametrize("name", CHANGES)
def test_or_followed(name, monkeypatch):
    compiled = jit(grad((fit := Fit()).loss), frozen=False)
    before = compiled(1.0)
    CHANGES[name](fit, monkeypatch)
    assert compiled(1.0) == pytest.approx(grad(fit.loss)(1.0)) != before


def test_one_entry_of_a_large_array_is_followed():
    compiled = jit(grad((fit := Fit()).loss), frozen=False)
    before = compiled(1.0)
    for k in (1, 2):
        fit.table[12_345] += 50_000
        assert compiled(1.0) == pytest.approx(before + k)


def test_a_closure_and_a_partial():
    def f(x, offsets):
        return gain * x + offsets

    gain, offsets = 2.0, np.zeros(2)
    compiled = jit(functools.partial(f, offsets=offsets), frozen=False)
    assert compiled(1.0).tolist() == [2, 2]
    gain = 3.0
    assert compiled(1.0).tolist() == [3, 3]
    offsets[1] = 1
    assert compiled(1.0).tolist() == [3, 4]


def test_what_is_unread_or_equal_or_written_by_the_function_is_no_change():
    compiled = jit(grad((fit := Fit()).loss), frozen=False)
    compiled(1.0)
    fit.label, fit.data, fit.penalty = "other", fit.data.copy(), float("0")
    fit.loss(2.0)
    compiled(1.0)
    assert fit.calls == 2


def test_a_key_that_the_code_does_not_name_is_no_change(monkeypatch):
    compiled = jit(lambda x: SETTINGS["gain"] * x)
    compiled(1.0)
    monkeypatch.setitem(SETTINGS, "loss", 5.0)
    assert compiled(1.0) == 2


def test_an_integer_that_is_formatted_into_a_key():
    pick, layers = jit(lambda i, params: params[f"w{i}"]), {"w1": 1.0, "w2": 2.0}
    assert [pick(1, layers), pick(2, layers), pick(1, layers)] == [1, 2, 1]


def test_an_integer_that_is_only_printed_needs_no_guard(capsys):
    @jit
    def f(i):
        print(f"step {i}")
        return 2 * i

    assert [f(i) for i in range(10)] == list(range(0, 20, 2))
    assert capsys.readouterr().out == "step 0\n"


def test_a_warning_that_is_made_an_error():
    @jit
    def f(x):
        with warnings.catch_warnings(action="error"):
            try:
                return np.log(x)
            except RuntimeWarning:
                return np.zeros(1)

    with pytest.warns(RuntimeWarning, match="uncompiled"):
        f(np.array([2.0]))
    assert f(np.array([-1.0])) == 0


@pytest.mark.parametrize(
    ("good", "bad", "error"), [(1.5, math.nan, ValueError), (1, 2**40, OverflowError)]
)
def test_a_store_that_an_integer_array_cannot_hold(good, bad, error):
    @jit
    def store(a, value):
        a[0] = value
        return a

    assert store(np.zeros(2, np.int32), good).tolist() == [1, 0]
    with pytest.raises(error):
        store(np.zeros(2, np.int32), bad)
