"""Seeded random programs on CuPy arrays, with and without views and writes."""

import random
import traceback
import types

import aliasing
import numpy as np
import programs
import pytest
from checker import leaves
from device import cp
from numpy.testing import assert_allclose

import fwdgrad.cupy
import fwdgrad.numpy
from fwdgrad import grad, hvp, jvp
from fwdgrad.user_code import PACKAGE


class OnDevice(types.SimpleNamespace):
    """What a program knows as ``np``: NumPy's names, except that new arrays are CuPy's."""

    def __getattr__(self, name):
        return getattr(fwdgrad.cupy if name in self.from_cupy else fwdgrad.numpy, name)


MAKING = {"zeros", "linspace", "array", "asarray", "ascontiguousarray"}
SPELLINGS = [MAKING, MAKING | set("add sin cos tanh exp multiply concatenate flip sum".split())]
ARITHMETIC = sorted(programs.STEPS)
# CuPy has no read-only arrays. These two are, in NumPy, so that no program writes to them.
ALIASING = sorted({*aliasing.MAKERS, *aliasing.WRITERS} - {"broadcast", "windows"})


class Aliasing(aliasing.Program):
    def __call__(self, x):
        pool = [x, aliasing.np.zeros(self.shape)]
        for name, first, second, k in self.steps:
            a, b = pool[-1 - first % len(pool)], pool[-1 - second % len(pool)]
            if name in aliasing.MAKERS:
                pool.append(aliasing.MAKERS[name](a, b, k))
            else:
                aliasing.WRITERS[name](a, b, k)
        return np.concatenate([a.ravel() for a in pool])


def drawn(kind, names, seed):
    """The seeds go through all the names, and put each among others."""
    rng = random.Random(seed)
    chosen = [*rng.choices(names, k=2), names[seed % len(names)], *rng.choices(names, k=2)]
    steps = [(name, rng.randrange(2), rng.randrange(6), rng.randrange(12)) for name in chosen]
    return kind(rng.choice([(6,), (2, 2), (3, 4), (2, 3, 2)]), steps)


def results(program, x, v):
    def loss(x):
        return sum(np.sum(np.sin(y)) for y in leaves(program(x)))

    return leaves([jvp(program, (x,), (v,)), grad(loss)(x), hvp(loss)(x, v)])


def compare(program, module, seed, monkeypatch):
    x, v = program.point(0), program.point(1)
    expected = results(program, x, v)
    monkeypatch.setattr(module, "np", OnDevice(from_cupy=SPELLINGS[seed % 2]))
    try:
        found = results(program, cp.asarray(x), cp.asarray(v))
    except (TypeError, IndexError) as error:
        files = [frame.filename for frame in traceback.extract_tb(error.__traceback__)]
        if any(file.startswith(PACKAGE) for file in files[files.index(module.__file__) :]):
            raise
        pytest.skip("CuPy itself refuses a step that has nothing traced")
    for a, b in zip(found, expected, strict=True):
        assert_allclose(a.get(), b, rtol=1e-9, atol=1e-11, strict=True, err_msg=str(program))


@pytest.mark.parametrize("seed", range(len(ARITHMETIC)))
def test_arithmetic(seed, monkeypatch):
    compare(drawn(programs.Program, ARITHMETIC, seed), programs, seed, monkeypatch)


@pytest.mark.parametrize("seed", range(len(ALIASING)))
def test_views_and_writes(seed, monkeypatch):
    compare(drawn(Aliasing, ALIASING, seed), aliasing, seed, monkeypatch)
