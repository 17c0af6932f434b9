"""Compiled and eager results agree on random programs, away from the point that was recorded."""

import numpy as np
import pytest
from backends import BACKENDS, using
from checker import assert_close, outline
from hypothesis import given
from programs import LARGE, SMALL, programs

from fwdgrad import jit, make_jvp


def assert_compiles_to_the_same(f, program, backend):
    compiled = jit(f)
    with using(backend):
        for seed in (0, 2, 4):
            args = program.point(seed), program.point(seed + 1)
            found, expected = compiled(*args), f(*args)
            assert outline(found) == outline(expected)
            assert_close(found, expected, 1e-10, f"at point {seed}", scale=1.0)


@pytest.mark.parametrize("backend", BACKENDS)
@given(programs(SMALL | SMALL | LARGE))
def test_jvp(backend, program):
    assert_compiles_to_the_same(lambda x, v: make_jvp(program)(x)(v), program, backend)


@given(programs())
def test_eager_jvp_agrees_with_numpy_and_differences(program):
    x, v, h = program.point(0), program.point(1), 1e-7
    value, tangent = make_jvp(program)(x)(v)
    slopes = [np.subtract(a, b) / (2 * h) for a, b in zip(program(x + h * v), program(x - h * v))]
    assert_close(value, program(x), 1e-12, "value", scale=1.0)
    assert_close(tangent, slopes, 1e-5, "tangent", scale=1.0)
