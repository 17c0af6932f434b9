"""A function's Jacobian at one point, in each mode, against finite differences."""

import functools

import numpy as np
from numpy.testing import assert_allclose

from fwdgrad import jacfwd, jacrev, jit

X = np.array([0.7, 1.3, 2.1])


def differences(f, x):
    columns = [(np.array(f(x + h)) - np.array(f(x - h))) / 2e-6 for h in 1e-6 * np.eye(x.size)]
    return np.stack(columns, axis=-1)


def check(f):
    def g(x):
        return np.array(f(x))

    expected = differences(g, X)
    for operator in (jacfwd, jacrev, lambda g: jit(jacfwd(g)), functools.partial(jacfwd, chunk=1)):
        assert_allclose(operator(g)(X), expected, atol=1e-7)
