"""A five-point stencil's sparse Jacobian, beside SciPy's grouped finite differences.

    python benchmarks/sparse.py [side of the grid, 1000 by default]

SciPy is given the pattern; fwdgrad finds it. Times are also given as multiples of plain f(x).
"""

import resource
import sys
import time

import numpy as np
from scipy import sparse
from scipy.optimize._numdiff import approx_derivative, group_columns  # what least_squares uses

from fwdgrad import sparse_jacobian

SIDE = int(sys.argv[1]) if sys.argv[1:] else 1000


def bratu(u):
    grid = np.zeros((SIDE + 2, SIDE + 2))
    grid[1:-1, 1:-1] = u.reshape(SIDE, SIDE)
    around = grid[2:, 1:-1] + grid[:-2, 1:-1] + grid[1:-1, 2:] + grid[1:-1, :-2]
    return (around - 4 * grid[1:-1, 1:-1]).ravel() + 1e-3 * np.exp(u)


def timed(run, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = run()
        times.append(time.perf_counter() - start)
    return min(times), result


def report(name, first, later, matrix):
    print(
        f"{name:20} first call {first:6.2f} s   later calls {later:5.2f} s = {later / plain:4.0f} x f"
        f"   largest error {abs(matrix - exact).max():.0e}"
    )


u = np.linspace(0.0, 1.0, SIDE**2)
plain, _ = timed(lambda: bratu(u), 5)
jacobian = sparse_jacobian(bratu)
first, _ = timed(lambda: jacobian(u))
later, ours = timed(lambda: jacobian(u), 3)
unit = 1 if sys.platform == "darwin" else 1024  # bytes
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit

line = sparse.diags_array([1.0, -2.0, 1.0], offsets=[-1, 0, 1], shape=(SIDE, SIDE))
exact = sparse.kronsum(line, line) + sparse.diags_array(1e-3 * np.exp(u))
print(f"{u.size:,} unknowns; f takes {1e3 * plain:.1f} ms; fwdgrad's peak is {peak / 1e9:.2f} GB")
report("fwdgrad", first, later, ours)

grouping, groups = timed(lambda: group_columns(exact))
later, theirs = timed(lambda: approx_derivative(bratu, u, "2-point", sparsity=(exact, groups)), 2)
report("finite differences", grouping + later, later, theirs)
