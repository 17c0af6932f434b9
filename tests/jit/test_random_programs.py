"""All modes agree on random programs, also compiled and away from the point that was recorded."""

import numpy as np
import pytest
from backends import BACKENDS, using
from checker import assert_close, outline
from hypothesis import given, settings
from programs import LARGE, SMALL, programs

from fwdgrad import grad, hvp, jacfwd, jit, linearize, make_jvp, make_vjp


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


def along_three_directions(program):
    def batched(x, v):
        return jacfwd(lambda t: program(x + t[0] * v + t[1] * v**2 + t[2]))(np.zeros(3))

    return batched


def energy_of(program):
    return lambda x: sum(np.mean(np.sin(y)) for y in program(x))


@given(programs())
def test_a_batch_agrees_with_single_tangents(program):
    x, v = program.point(0), program.point(1)
    singles = [make_jvp(program)(x)(u)[1] for u in (v, v**2, np.ones_like(v))]
    expected = tuple(np.stack(columns, axis=-1) for columns in zip(*singles))
    assert_close(along_three_directions(program)(x, v), expected, 1e-10, "batch", scale=1.0)


@given(programs())
def test_the_tape_and_its_transpose_agree_with_the_jvp(program):
    x, v, rng = program.point(0), program.point(1), np.random.default_rng(2)
    value, tangent = make_jvp(program)(x)(v)
    u = tuple(rng.normal(size=y.shape) for y in value)
    assert_close(linearize(program)(x)[1](v), tangent, 1e-10, "replayed", scale=1.0)
    pulled = np.vdot(make_vjp(program)(x)[0](u), v)
    assert_close(pulled, sum(map(np.vdot, u, tangent)), 1e-10, "transposed", scale=1.0)


@given(programs())
def test_forward_over_reverse_agrees_with_forward_over_forward(program):
    x, v, u, energy = program.point(0), program.point(1), program.point(2), energy_of(program)
    expected = make_jvp(lambda x: make_jvp(energy)(x)(u)[1])(x)(v)[1]
    assert_close(np.vdot(hvp(energy)(x, v), u), expected, 1e-10, "curvature", scale=1.0)


MODES = {
    "batched": along_three_directions,
    "transposed": lambda program: lambda x, v: grad(energy_of(program))(x),
    "forward over reverse": lambda program: hvp(energy_of(program)),
}


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("mode", MODES)
@settings(max_examples=settings().max_examples // 5)
@given(programs())
def test_other_modes(mode, backend, program):
    assert_compiles_to_the_same(MODES[mode](program), program, backend)
