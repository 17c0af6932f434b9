"""A function's derivative along chosen directions, in each of the modes."""

import numpy as np

from fwdgrad import custom_jvp, jacfwd, jvp, make_vjp

from .nested import leaves, varies


def directions(inputs, seed):
    """A random tangent for each input."""
    rng = np.random.default_rng(seed)

    def draw(x):
        shape, dtype = (
            getattr(x, "shape", ()),
            x.dtype if hasattr(x, "dtype") else np.dtype(type(x)),
        )
        re, im = rng.uniform(0.5, 1, (2, *shape)) * rng.choice([-1, 1], (2, *shape))
        return np.asarray(re + 1j * im if dtype.kind == "c" else re, dtype)[()]

    return [draw(x) for x in inputs]


def cotangents(value, seed):
    return directions([y for y in leaves(value) if varies(y)], seed)


def traced_sets(count):
    """All the inputs together, and then each alone."""
    return [tuple(range(count))] + ([(i,) for i in range(count)] if count > 1 else [])


def forward(case, inputs):
    return jvp(case, inputs, directions(inputs, 1))


def push(f, inputs, vs, traced):
    """``jvp`` of ``f(*inputs)`` in which only the inputs at the positions ``traced`` are traced."""

    def partial(*chosen):
        given = dict(zip(traced, chosen))
        return f(*[given.get(i, x) for i, x in enumerate(inputs)])

    return jvp(partial, [inputs[i] for i in traced], [vs[i] for i in traced])


def push_two(f, inputs, vs, ws, traced=None):
    """The tangents along ``vs`` and ``ws``, from one batch."""

    def along(t):
        moved = [
            _with_tangent(x, t[0], v, t[1], w) if traced is None or i in traced else x
            for i, (x, v, w) in enumerate(zip(inputs, vs, ws))
        ]
        return [y for y in leaves(f(*moved)) if varies(y)]

    return jacfwd(along)(np.zeros(2))


@custom_jvp
def _with_tangent(x, s, v, t, w):
    return x


_with_tangent.defjvp(lambda p, g: (_with_tangent(*p), g[0] + g[1] * p[2] + g[3] * p[4]))


def pull(f, inputs, us, traced=None):
    traced = range(len(inputs)) if traced is None else traced

    def varying(*inputs):
        return [y for y in leaves(f(*inputs)) if varies(y)]

    return make_vjp(varying, tuple(traced))(*inputs)[0](us)
