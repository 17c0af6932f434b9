"""Random straight-line NumPy programs, whose values stay near one."""

import dataclasses

import numpy as np
from hypothesis import strategies as st


def axis_of(a, k):
    return k % a.ndim


def along(a, k, entry):
    return (slice(None),) * axis_of(a, k) + (entry,)


def fitted(b, a):
    """``b`` as something that broadcasts to the shape of ``a``, without growing it."""
    fits = b.ndim <= a.ndim and all(m in (1, n) for m, n in zip(b.shape[::-1], a.shape[::-1]))
    return b if fits else np.mean(b)


def regrouped(a, k):
    divisors = [d for d in range(1, 8) if a.size % d == 0]
    return a.reshape(divisors[k % len(divisors)], -1)


def picked(a, k):
    n = a.shape[axis_of(a, k)]
    return a[along(a, k, np.random.default_rng(k).integers(-n, n, min(n + 1, 40)))]


def gram(a):
    rows = a.reshape(-1, a.shape[-1])[:, :9]
    return rows.T @ rows / len(rows)


def ramp(a):
    return np.linspace(0.5, 1.5, a.shape[-1], dtype=a.dtype)


# Each takes two earlier arrays, of at least one dimension, and a small number.
STEPS = {
    "add": lambda a, b, k: 0.5 * (a + fitted(b, a)),
    "subtract": lambda a, b, k: fitted(b, a) - 0.75 * a,
    "multiply": lambda a, b, k: np.sin(a * fitted(b, a)),
    "divide": lambda a, b, k: a / (1 + fitted(b, a) ** 2),
    "constant": lambda a, b, k: a * ramp(a) - 0.25,
    "power": lambda a, b, k: (1.5 + np.cos(a)) ** [-3, -1, 0, 0.5, 1, 1.5, 2][k % 7] / 2,
    "tanh": lambda a, b, k: np.tanh(a),
    "exp": lambda a, b, k: np.exp(-a * a),
    "log": lambda a, b, k: np.log1p(np.square(a)),
    "softplus": lambda a, b, k: np.logaddexp(a, fitted(b, a)) / 2,
    "angle": lambda a, b, k: np.arctan2(a, 2 + np.sin(fitted(b, a))),
    "phase": lambda a, b, k: np.real(np.exp(1j * a) * (1 + 2j)) / 2,
    "where": lambda a, b, k: np.where(a > 0.2137, a, fitted(b, a) * 0.5),
    "clip": lambda a, b, k: np.clip(a, -0.4731, 0.6173),
    "sum": lambda a, b, k: np.sin(
        np.sum(a, axis_of(a, k), keepdims=k > 5) / a.shape[axis_of(a, k)]
    ),
    "mean_of_ends": lambda a, b, k: np.mean(a, tuple({0, a.ndim - 1}), keepdims=k > 5),
    "centre": lambda a, b, k: a - np.mean(a, axis_of(a, k), keepdims=True) / 2,
    "max": lambda a, b, k: np.max(a + 0.37 * ramp(a), -1),
    "prod": lambda a, b, k: np.prod(1 + np.sin(a[along(a, k, slice(5))]) / 4, axis_of(a, k)),
    "var": lambda a, b, k: np.var(a, axis_of(a, k)),
    "cumsum": lambda a, b, k: np.cumsum(a, axis_of(a, k)) / a.shape[axis_of(a, k)],
    "roll": lambda a, b, k: np.roll(a, k - 5, axis_of(a, k)),
    "stencil": lambda a, b, k: (np.roll(a, 1, -1) + np.roll(a, -2, -1) + np.roll(a, 1, 0)) / 3,
    "transpose": lambda a, b, k: np.moveaxis(a, axis_of(a, k), 0),
    "reshape": lambda a, b, k: regrouped(a, k),
    "flip": lambda a, b, k: a[along(a, k, slice(None, None, -1))],
    "stride": lambda a, b, k: a[along(a, k, slice(None, None, 2))],
    "tail": lambda a, b, k: a[along(a, k, slice(a.shape[axis_of(a, k)] // 3, None))],
    "row": lambda a, b, k: a[along(a, k, -1)],
    "element": lambda a, b, k: a.ravel()[k % a.size] * b,
    "gather": lambda a, b, k: picked(a, k),
    "new_axis": lambda a, b, k: a[..., None] * np.array([0.5, 1.0], a.dtype) if a.ndim < 3 else a,
    "concatenate": lambda a, b, k: np.concatenate(
        [np.cos(a), a[along(a, k, slice(1))]], axis_of(a, k)
    ),
    "pad": lambda a, b, k: np.pad(a, (1, k % 2), constant_values=0.5),
    "tile": lambda a, b, k: np.tile(a[..., :3], 2),
    "gram": lambda a, b, k: gram(a),
    "matvec": lambda a, b, k: a @ ramp(a) / a.shape[-1],
}


@dataclasses.dataclass
class Program:
    shape: tuple
    steps: list

    def __call__(self, x):
        """The last two values, so that the outputs share work."""
        values = [x]
        for name, first, second, k in self.steps:
            a, b = values[-1 - first % len(values)], values[-1 - second % len(values)]
            values.append(np.atleast_1d(STEPS[name](a, b, k)))
        return values[-1], values[-2]

    def point(self, seed):
        return np.random.default_rng(seed).uniform(-1, 1, self.shape)


SMALL = st.lists(st.sampled_from([1, 2, 3, 4, 9]), min_size=1, max_size=3).map(tuple)
LARGE = st.sampled_from([(70_001,), (301, 203), (17, 64, 45), (20_000, 3), (3, 20_000)])


def programs(shapes=SMALL):
    step = st.tuples(
        st.sampled_from(sorted(STEPS)),
        st.sampled_from([0, 0, 0, 1, 2]),
        st.integers(0, 5),
        st.integers(0, 11),
    )
    return st.builds(Program, shapes, st.lists(step, min_size=3, max_size=14))
