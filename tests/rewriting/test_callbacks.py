"""The user's code is followed when compiled code calls it, as a sort calls ``__lt__``."""

import asyncio
import bisect
import collections
import contextvars
import functools
import heapq
import itertools
import math
import operator
import queue
import re
import struct
import timeit

import numpy as np
import pytest
from jacobian_check import X, check
from numpy.testing import assert_allclose
from scipy.sparse.linalg import LinearOperator, cg

from fwdgrad import DifferentiationError, grad

TEMPLATE = "{0.distance:.0f} {0.position[0]:.0f}"


class Body:
    """Its array has a shadow, and its methods convert traced values."""

    def __init__(self, x):
        self.position = np.zeros(2)
        self.position[0] = x

    @property
    def distance(self):
        return math.hypot(*self.position)

    def __lt__(self, other):
        return self.distance < other.distance

    def __eq__(self, other):
        return math.isclose(self.distance, other.distance)

    def __len__(self):
        return int(np.sum(self.position > 1))

    def __add__(self, other):
        return Body(self.distance * other.distance)

    def __array__(self, dtype=None, copy=None):
        return np.array(self.position, dtype)

    def double(self):
        self.position *= 2
        return self

    def __hash__(self):
        return int(self.position[0] > 1)


def from_a_heap(bodies):
    heap = []
    for body in bodies:
        heapq.heappush(heap, (0, body))
    return heapq.heappop(heap)[1].distance


def from_a_queue(bodies):
    waiting = queue.PriorityQueue()
    for body in bodies:
        waiting.put(body)
    return waiting.get().distance


def without_the_smallest(bodies):
    arrays = [body.position for body in bodies]
    arrays.remove(max(arrays, key=sum))
    return sum(arrays)


def in_a_class_body(bodies):
    class Settings:
        scale = float(bodies[0].position[0])

    return Settings.scale


def timed(bodies):
    timeit.timeit(bodies[0].double, number=2)
    return bodies[0].distance


USES = [
    lambda bodies: sorted(iter(bodies))[0].distance,
    lambda bodies: min(*bodies).distance + max((1, body) for body in bodies)[1].distance ** 2,
    lambda bodies: bodies.sort() or bodies[0].distance,
    lambda bodies: min(bodies, key=operator.attrgetter("distance")).distance,
    lambda bodies: sum(body.distance for body in map(operator.methodcaller("double"), bodies)),
    lambda bodies: bodies[bodies.index(Body(bodies[1].distance))].distance,
    lambda bodies: bodies[0].distance * (Body(bodies[1].distance) in bodies),
    lambda bodies: bodies[0].distance * (bodies[:1] == [Body(bodies[0].distance)]),
    lambda bodies: [len(body) * body.distance if body else 0 for body in bodies],
    lambda bodies: bodies[0].distance * bisect.bisect(bodies[::-1], 1, key=lambda b: b.distance),
    lambda bodies: [body.distance for body in itertools.accumulate(bodies)],
    lambda bodies: list(itertools.chain.from_iterable(body.position for body in bodies)),
    lambda bodies: collections.defaultdict(bodies[0].position.copy)["new"],
    lambda bodies: contextvars.Context().run(bodies[0].double).distance,
    lambda bodies: asyncio.run(asyncio.to_thread(bodies[0].double)).distance,
    lambda bodies: re.sub("a", lambda _: bodies[0].double() and "", "aa") or bodies[0].distance,
    lambda bodies: len(TEMPLATE.format(bodies[0])) * bodies[0].distance,
    lambda bodies: (2 * bodies[0].position).dot(bodies[1]),
    lambda bodies: bodies[0].position.__setitem__(..., bodies[1]) or bodies[0].distance,
    from_a_heap,
    from_a_queue,
    without_the_smallest,
    in_a_class_body,
    timed,
]


@pytest.mark.parametrize("use", USES)
def test_a_callback(use):
    check(lambda x: use([Body(y) for y in x[::-1]]))


def test_a_dict_that_fills_itself_in():
    def f(x):
        class Lazy(dict):
            def __missing__(self, i):
                return math.sin(x[i])

        return Lazy()[1]

    check(f)


@pytest.mark.parametrize(
    "numbered",
    [
        enumerate,
        np.ndenumerate,
        lambda a: enumerate(a.flat),
        lambda a: zip(range(3), iter(a)),
        lambda a: zip([2, 1, 0], reversed(a)),
    ],
)
def test_a_loop_may_fill_the_array_that_it_goes_through(numbered):
    def f(x):
        a = np.array([1.0, -1.0, 2.0])
        for i, entry in numbered(a):
            a[i] = entry * x[i] if entry > 0 else 0.0
        return a

    check(f)


def test_a_cached_recursion_computes_each_value_once():
    calls = []

    def f(x):
        @functools.cache
        def term(k, y):
            calls.append(k)
            return x[0] if k < 2 else math.sin(term(k - 1, y)) + y * term(k - 2, y)

        return term(30, x[1] / 3)

    grad(f)(X)
    assert len(calls) == 31
    check(f)


def test_a_callback_may_hold_an_array_that_it_does_not_read():
    class Model:
        def product(self, v):
            return 2 * v

    def f(x):
        model = Model()
        model.buffer = np.zeros(3)
        model.buffer[:] = x
        return cg(LinearOperator((3, 3), model.product), np.ones(3))[0] @ model.buffer

    assert_allclose(grad(f)(X), np.full(3, 0.5))


def test_a_method_that_reads_a_shadow_unseen_is_found_out():
    def f(x):
        body = Body(x[1])
        return x[0] * hash(body)

    with pytest.raises(DifferentiationError, match="cannot follow"):
        grad(f)(X)


def test_an_error_that_hides_ours_is_found_out():
    def f(x):
        try:
            return struct.unpack("d", struct.pack("d", x[0]))[0] ** 2
        except struct.error:
            return 1e10

    with pytest.raises(DifferentiationError, match=r"pack|Converting to float"):
        grad(f)(X)
