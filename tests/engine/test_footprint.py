"""What fwdgrad keeps in memory, and what it imports."""

import gc
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from fwdgrad import deriv

X = np.linspace(0.1, 1, 10_000)


def peak_memory(f, *args):
    """In arrays of the size of X. Garbage in cycles counts, since nothing collects it."""
    gc.disable()
    tracemalloc.start()
    try:
        f(*args)
        return tracemalloc.get_traced_memory()[1] / X.nbytes
    finally:
        tracemalloc.stop()
        gc.enable()


@pytest.mark.parametrize("operator", [deriv, lambda f: deriv(deriv(f))], ids=["first", "second"])
@pytest.mark.parametrize(
    "step",
    [
        lambda x: np.sin(x) + 0.1 * x[::-1],
        lambda x: np.concatenate([x[1:], x[:1]]) / np.max(x),
        np.abs,
        lambda x: np.hypot(x, 0.1),
    ],
)
def test_memory_does_not_grow_with_the_number_of_steps(step, operator):
    def run(x, steps):
        for _ in range(steps):
            x = step(x)
        return x

    few, many = (peak_memory(operator(run), X, steps) for steps in (5, 60))
    assert 1 < many < few + 3


def test_importing_fwdgrad_does_not_import_scipy():
    program = "import sys, fwdgrad; fwdgrad.deriv(abs)(1.0); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "fwdgrad" in modules
    assert "scipy" not in modules


def test_a_decorated_function_of_scipys_may_be_the_first_that_is_used():
    code = (
        "import numpy as np, fwdgrad; from scipy.linalg import solve_triangular\n"
        "print(fwdgrad.grad(lambda a: solve_triangular(a, np.ones(1))[0])(2 * np.eye(1)))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stdout == "[[-0.25]]\n", done.stderr
