"""Random programs of views, writes, in-place operations and reads, on a growing pool of arrays."""

import copy
import dataclasses

import numpy as np
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view


def along(a, k, entry):
    return (slice(None),) * (k % a.ndim) + (entry,)


def length(a, k):
    return a.shape[k % a.ndim]


def fitted(b, a):
    """``b`` itself, so that it may overlap ``a``, if it broadcasts to it. Otherwise an element."""
    fits = b.ndim <= a.ndim and all(m in (1, n) for m, n in zip(b.shape[::-1], a.shape[::-1]))
    return b if fits else b[(-1,) * b.ndim]


def picks(a, k):
    return np.random.default_rng(k).integers(-length(a, k), length(a, k), 4)


def mask(a, k):
    return np.random.default_rng(k).random(a.shape) < 0.5


def regrouped(a, k):
    divisors = [d for d in range(1, 5) if a.size % d == 0]
    return divisors[k % len(divisors)], -1


def ramp(a):
    return np.linspace(0.1, 0.9, a.size).reshape(a.shape)


# Each takes two arrays of the pool and a small number. These return a new member of the pool.
MAKERS = {
    "tail": lambda a, b, k: a[along(a, k, slice(length(a, k) // 2, None))],
    "head": lambda a, b, k: a[along(a, k, slice(None, (length(a, k) + 1) // 2))],
    "stride": lambda a, b, k: a[along(a, k, slice(None, None, 2))],
    "flip": lambda a, b, k: np.flip(a, k % a.ndim),
    "row": lambda a, b, k: a[along(a, k, k % length(a, k))] if a.ndim > 1 else a[None],
    "largest_row": lambda a, b, k: a[np.argmax(ramp(a)[:, 0] + a[:, 0])] if a.ndim == 2 else a,
    "first": lambda a, b, k: next(iter(a)) if a.ndim > 1 else a[...],
    "transpose": lambda a, b, k: a.T,
    "reshape": lambda a, b, k: a.reshape(regrouped(a, k), order="CF"[k % 2]),
    "ravel": lambda a, b, k: a.ravel("CFK"[k % 3]),
    "flatten": lambda a, b, k: a.flatten("CFK"[k % 3]),
    "split": lambda a, b, k: np.array_split(a, min(2, len(a)))[-1],
    "diagonal": lambda a, b, k: (
        np.einsum("ii->i", a[:2, :2]) if a.shape[:2] == (2, 2) == a.shape else a
    ),
    "windows": lambda a, b, k: sliding_window_view(a, min(2, a.shape[-1]), -1) if a.ndim < 3 else a,
    "broadcast": lambda a, b, k: np.broadcast_to(a, (2, *a.shape)) if a.ndim < 3 else a.view(),
    "asarray": lambda a, b, k: np.asarray(a, float),
    "contiguous": lambda a, b, k: np.ascontiguousarray(a),
    "array": lambda a, b, k: np.array(a),
    "copy": lambda a, b, k: a.copy("CFK"[k % 3]),
    "deepcopy": lambda a, b, k: copy.deepcopy(a),
    "astype": lambda a, b, k: a.astype(float, copy=bool(k % 2)),
    "gather": lambda a, b, k: a[along(a, k, picks(a, k))].copy(),
    "zeros": lambda a, b, k: np.zeros(a.shape, order="CF"[k % 2]),
    "constant": lambda a, b, k: ramp(a),
    "like": lambda a, b, k: np.ones_like(a),
    "list": lambda a, b, k: np.array([a.flat[k % a.size], 0.5, b.flat[-1]]),
    "shift": lambda a, b, k: a + 0.25,
    "exp": lambda a, b, k: np.exp(-a * a),
    "product": lambda a, b, k: np.sin(a * fitted(b, a)),
    "real": lambda a, b, k: (a * (1 + 2j)).imag if k % 2 else a.real,
}


def set_all(a, b, k):
    a[...] = fitted(b, a)


def set_element(a, b, k):
    a[np.unravel_index(k % a.size, a.shape)] = np.cos(b.flat[k % b.size])


def set_constant(a, b, k):
    a[along(a, k, 0)] = 0.3


def set_shifted(a, b, k):
    a[along(a, k, slice(1, None))] = a[along(a, k, slice(None, -1))]


def set_picks(a, b, k):
    a[along(a, k, picks(a, k))] = np.sin(a[along(a, k, picks(a, k + 12))] + b.flat[0])


def set_mask(a, b, k):
    a[mask(a, k)] = b.flat[0] * a[mask(a, k)] / 2


def set_where_positive(a, b, k):
    a[a > 0.2137] = np.sin(b.flat[-1])


def set_where_large(a, b, k):
    a[a > 0.8137] = 0.8  # often nowhere


def set_flat(a, b, k):
    a.flat[k % a.size :: 2] = b.flatten()[:3]


def swap_rows(a, b, k):
    a[[0, -1]] = a[[-1, 0]]


def add_in_place(a, b, k):
    a += fitted(b, a)
    a /= 2


def add_own_mirror(a, b, k):
    a -= a[::-1] / 2


def multiply_part(a, b, k):
    a[along(a, k, slice(None, None, -2))] *= np.cos(b.flat[0])


def recurrence(a, b, k):
    for i in range(1, len(a)):
        a[i] = np.sin(a[i - 1] + a[i]) * b.flat[0] / 2


WRITERS = {
    **{f.__name__: f for f in (set_all, set_element, set_constant, set_shifted, set_picks)},
    **{f.__name__: f for f in (set_mask, set_where_positive, set_flat, swap_rows, recurrence)},
    **{f.__name__: f for f in (add_in_place, add_own_mirror, multiply_part, set_where_large)},
    "out": lambda a, b, k: np.multiply(a, np.tanh(fitted(b, a)), out=a),
    "out_where": lambda a, b, k: np.sin(fitted(b, a), out=a, where=mask(a, k)),
    "cumsum_out": lambda a, b, k: np.cumsum(a / length(a, k), k % a.ndim, out=a),
    "add_at": lambda a, b, k: np.add.at(a, along(a, k, picks(a, k)), b.flat[0] / 4),
    "multiply_at": lambda a, b, k: np.multiply.at(a, along(a, k, picks(a, k)), np.cos(b.flat[0])),
    "fill": lambda a, b, k: a.fill(b.flat[0]),
    "fill_diagonal": lambda a, b, k: a.ndim == 2 and np.fill_diagonal(a, b.flatten()),
    "put": lambda a, b, k: np.put(a, [k, 3, k], b.flatten(), mode="wrap"),
    "putmask": lambda a, b, k: np.putmask(a, mask(a, k), b.flatten()),
    "place": lambda a, b, k: np.place(a, mask(a, k), b.flatten()),
    "copyto": lambda a, b, k: np.copyto(a, np.copy(fitted(b, a)), where=mask(a, k)),
    "sort": lambda a, b, k: np.add(a, np.sin(7 * ramp(a)) / 3, out=a).sort(k % a.ndim),
}


@dataclasses.dataclass
class Program:
    shape: tuple
    steps: list

    def __call__(self, x):
        pool = [x, np.zeros(self.shape)]
        for name, first, second, k in self.steps:
            a, b = pool[-1 - first % len(pool)], pool[-1 - second % len(pool)]
            if name in MAKERS:
                pool.append(MAKERS[name](a, b, k))
            elif a.flags.writeable:
                WRITERS[name](a, b, k)
        return np.concatenate([a.ravel() for a in pool])

    def point(self, seed):
        return np.random.default_rng(seed).uniform(-1, 1, self.shape)


def programs():
    names = st.sampled_from(sorted(MAKERS)) | st.sampled_from(sorted(WRITERS))
    step = st.tuples(names, st.integers(0, 3), st.integers(0, 6), st.integers(0, 11))
    shapes = st.sampled_from([(6,), (2, 2), (3, 4), (2, 3, 2)])
    return st.builds(Program, shapes, st.lists(step, min_size=4, max_size=16))
