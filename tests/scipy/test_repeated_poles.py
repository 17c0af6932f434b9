"""Linear systems are smooth in their coefficients where their poles coincide."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import signal

from fwdgrad import SingularPointWarning, deriv, grad, hessian

SYSTEMS = {
    "triple pole": lambda a: signal.bode(([1], [1, 2 + a, 3, 1]), w=[0.5])[1][0],
    "critical damping": lambda a: signal.bode(([1], [1, 2 * a, 1]), w=[0.6])[2][0],
    "double integrator": lambda a: signal.bode(([1, a], [1, 2 * a, 0, 0]), w=[0.7])[1][0],
    "sampled": lambda a: signal.cont2discrete(([1], [1, 2 * a, 1]), 0.3)[1][1],
    "sampling time": lambda a: signal.cont2discrete(([1], [1, 0, 0]), a)[0][0, 1],
    "Jordan block": lambda a: np.poly(np.array([[0, 1], [-a, -2 * a * a]])) @ [1, 2, 3],
    "identity": lambda a: np.poly(np.eye(3) + (a - 1) * np.arange(9).reshape(3, 3) ** 2 / 64)[2],
}


@pytest.mark.parametrize("name", SYSTEMS)
def test_against_differences(name):
    f = SYSTEMS[name]
    behind, here, ahead = f(0.999), f(1.0), f(1.001)
    assert_allclose([deriv(f)(1.0), grad(f)(1.0)], (ahead - behind) / 2e-3, rtol=1e-4)
    assert_allclose(hessian(f)(1.0), (ahead - 2 * here + behind) / 1e-6, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("mode", [deriv, grad])
def test_a_result_that_goes_through_a_repeated_root_warns(mode):
    def f(a):
        return np.abs(np.prod(0.5j - np.roots([1, a, 3, 1])))

    with pytest.warns(SingularPointWarning, match="root that is repeated"):
        mode(f)(3.0)
    assert_allclose(mode(f)(4.0), (f(4.001) - f(3.999)) / 0.002, atol=1e-7)
