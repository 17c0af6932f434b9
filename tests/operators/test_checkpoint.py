"""checkpoint changes no derivative, and keeps less."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

from fwdgrad import checkpoint, custom_jvp, grad, hessian, jacfwd, jacrev, jit, linearize, make_hvp

P = np.array([0.3, 0.8, 1.5])
softened = custom_jvp(np.tanh)
softened.defjvp(lambda xs, gs: (softened(*xs), 0.5 * gs[0]))


def simulation(wrap):
    def f(p):
        state, leaked, rate = {"u": np.linspace(0, p[1], 4)}, [], 1.0

        @wrap
        def piece(state, *, steps):
            u = state["u"].copy()
            for i in range(steps):
                u[i % 4] = np.sin(u[i % 3]) * p[0] * rate
                u = wrap(np.cos)(u) + softened(u) + np.linalg.eigh(np.diag(u))[0]
            state["u"][0] = 0.5
            leaked.append(u[1])
            return {"u": u, "steps": steps}

        for k in range(3):
            state = piece(state, steps=3)
            rate = p[2] + k  # after the first run of a piece, and before the second
            state["u"][2] *= p[2]
        return state["u"] @ state["u"] + sum(leaked)

    return f


@pytest.mark.parametrize(
    "mode",
    [
        lambda f: f,
        grad,
        jacfwd,
        hessian,
        lambda f: jacrev(jacrev(f)),
        lambda f: jacrev(jacfwd(f)),
        lambda f: lambda p: linearize(f)(p)[1](P),
        lambda f: lambda p: make_hvp(f)(p)[0](P),
        lambda f: jit(grad(f)),
    ],
)
def test_in_every_mode(mode):
    assert_allclose(mode(simulation(checkpoint))(P), mode(simulation(lambda g: g))(P), rtol=1e-10)


def test_it_keeps_one_piece_at_a_time():
    def peak(wrap):
        def f(p):
            def piece(u):
                for _ in range(20):
                    u = np.sin(u) + 1e-3 * p
                return u

            u = np.ones(10_000)
            for _ in range(20):
                u = wrap(piece)(u)
            return u.sum()

        tracemalloc.start()
        try:
            grad(f)(0.1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(checkpoint) < peak(lambda g: g) / 5
