"""Compiled loops and branches give what eager ones give. SEEDS=0:2000 asks for a long run."""

import os
import warnings

import numpy as np
import pytest
from backends import needs_compiler
from looping_programs import program
from numpy.testing import assert_allclose

from fwdgrad import flatten, grad, hessian, hvp, jacfwd, jit, linearize, make_jvp, value_and_grad

pytestmark = needs_compiler

V = np.array([0.7, -0.4, 1.1])
POINTS = np.array([[0.3, 0.8, 0.45], [-0.6, 0.15, 0.9], [0.55, -0.35, -0.2]])
MODES = {
    "value": lambda f: f,
    "jvp": lambda f: lambda p: make_jvp(f)(p)(V),
    "jacfwd": jacfwd,
    "grad": value_and_grad,
    "hvp": lambda f: lambda p: hvp(f)(p, V),
    "hessian": hessian,
    "reverse over reverse": lambda f: grad(lambda p: grad(f)(p) @ V),
    "reverse over forward": lambda f: grad(lambda p: make_jvp(f)(p)(V)[1]),
    "linearize": lambda f: lambda p: linearize(f)(p)[1](V),
}


def is_staged_and_right(seed):
    f, text = program(seed)
    derivative = list(MODES.values())[seed % len(MODES)](f)
    compiled = jit(derivative)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "fwdgrad.jit")
        for p in POINTS:
            found, expected = (flatten(g(p.copy()))[0] for g in (compiled, derivative))
            assert_allclose(
                found, expected, rtol=1e-7, atol=1e-9 * np.abs(expected).max(), err_msg=text
            )
        try:
            return "while (" in compiled.source(POINTS[0])
        except ValueError:
            return False


FIRST, LAST = map(int, os.environ.get("SEEDS", "0:27").split(":"))


@pytest.mark.parametrize("first", range(FIRST, LAST, len(MODES)))
def test_a_random_program_in_each_mode(first):
    are_staged = [is_staged_and_right(seed) for seed in range(first, first + len(MODES))]
    assert sum(are_staged) >= 3, "Too few were staged for this to test staging."
