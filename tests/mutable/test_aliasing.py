"""Views and writes mean what they mean in NumPy, in every mode.

For a long run: HYPOTHESIS_PROFILE=long EXAMPLES=20000 pytest tests/mutable/test_aliasing.py
"""

import numpy as np
import pytest
from aliasing import programs
from backends import BACKENDS, using
from hypothesis import given, settings
from numpy.testing import assert_allclose

from fwdgrad import grad, hvp, jacfwd, jacrev, jit, linearize, make_jvp


def difference(f, x, v, h=1e-7):
    return (f(x + h * v) - f(x - h * v)) / (2 * h)


def loss_of(program):
    def loss(x):
        y = program(x)
        return np.sin(np.arange(y.size)) @ (y * y)

    return loss


@settings(max_examples=4 * settings().max_examples)
@given(programs())
def test_first_order(program):
    x, v = program.point(0), program.point(1)
    value, tangent = make_jvp(program)(x)(v)
    assert_allclose(x, program.point(0), rtol=0)
    assert_allclose(v, program.point(1), rtol=0)
    assert_allclose(value, program(x.copy()), atol=1e-12)
    assert_allclose(tangent, difference(program, x, v), atol=1e-5)
    for jacobian in (jacfwd, jacrev):
        assert_allclose(np.tensordot(jacobian(program)(x), v, x.ndim), tangent, atol=1e-10)
    derivative = linearize(program)(x)[1]
    for _ in range(2):
        assert_allclose(derivative(v), tangent, atol=1e-10)


@given(programs())
def test_nested(program):
    x, v, loss = program.point(0), program.point(1), loss_of(program)

    def slope(x):
        return make_jvp(loss)(x)(v)[1]

    product = hvp(loss)(x, v)
    assert_allclose(product, difference(grad(loss), x, v), atol=1e-4)
    assert_allclose(grad(slope)(x), product, atol=1e-9)
    assert_allclose(jacfwd(slope)(x), product, atol=1e-9)
    assert_allclose(grad(lambda x: np.sum(grad(loss)(x) * v))(x), product, atol=1e-9)


@pytest.mark.parametrize("backend", BACKENDS)
@settings(max_examples=settings().max_examples // 2)
@given(programs())
def test_compiled(backend, program):
    def modes(x, v):
        return *make_jvp(program)(x)(v), grad(loss_of(program))(x), program(x)

    compiled = jit(modes)
    with using(backend):
        for seed in (0, 2, 4):
            x, v = program.point(seed), program.point(seed + 1)
            for found, expected in zip(compiled(x, v), modes(x.copy(), v)):
                assert_allclose(found, expected, atol=1e-9)
