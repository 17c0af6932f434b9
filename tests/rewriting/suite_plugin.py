"""A pytest plugin that runs each test of another package inside a differentiation."""

import functools

import pytest

import fwdgrad
from fwdgrad.rewriting.calls import choose_copy
from fwdgrad.rewriting.choosers import chooses_for
from fwdgrad.rewriting.copies import visits


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    test = pyfuncitem.obj
    module = pyfuncitem.module.__name__
    # The tests, and the module that they test, although nothing there is traced.
    package, _, name = module.partition(".tests.test_")
    chooses_for(f"{module} {package}.{name} {package}._{name} {package}._{name}_impl")(choose_copy)
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    run = functools.partial(test, **arguments)

    def f(x):
        run()
        assert len(visits) > 1, "The test was not rewritten."
        return x

    assert fwdgrad.deriv(f)(1.0) == 1
    return True
