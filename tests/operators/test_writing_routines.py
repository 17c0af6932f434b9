"""A routine with a rule of its own may write to its argument, as Fortran's do."""

import numpy as np
import pytest

from fwdgrad import DifferentiationError, custom_jvp, custom_vjp, grad, jacfwd, jit
from fwdgrad.extend import defjvp, primitive


def sum_of_squares(a):
    a *= a
    return a.sum()


with_jvp, with_vjp, as_primitive = (f(sum_of_squares) for f in (custom_jvp, custom_vjp, primitive))
with_jvp.defjvp(lambda xs, gs: (with_jvp(*xs), 2 * xs[0] @ gs[0]))
with_vjp.defvjp(lambda a: (with_vjp(a), a), lambda a, ct: (2 * a * ct,))
defjvp(as_primitive, lambda g, ans, a: 2 * a @ g)

ROUTINES = pytest.mark.parametrize("routine", [with_jvp, with_vjp, as_primitive])
MODES = pytest.mark.parametrize("mode", [grad, jacfwd])


@MODES
@ROUTINES
def test_the_rule_and_the_caller_keep_the_old_values(routine, mode):
    x = np.array([2.0, 3.0])
    assert mode(routine)(x).tolist() == [4, 6]
    assert mode(lambda x: np.sum(x**3) + routine(x.copy()) + x[0])(x).tolist() == [17, 33]
    assert x.tolist() == [2, 3]


@ROUTINES
def test_under_jit(routine):
    x, compiled = np.array([2.0, 3.0]), jit(grad(routine))
    with pytest.warns(RuntimeWarning, match="uncompiled.*writes into an array"):
        assert compiled(x).tolist() == compiled(x).tolist() == [4, 6]
    assert x.tolist() == [2, 3]


@pytest.mark.filterwarnings("ignore:fwdgrad.jit runs")
@ROUTINES
def test_without_a_derivative_the_write_is_seen(routine):
    compiled = jit(lambda x: routine(x) + x[0])
    assert [compiled(np.array([k, 1.0])) for k in (2, 3, 4)] == [9, 19, 33]


@MODES
@ROUTINES
def test_what_it_has_written_has_no_derivative(routine, mode):
    with pytest.raises(DifferentiationError, match="writ"):
        mode(lambda x: routine(x) + x.sum())(np.array([2.0, 3.0]))
