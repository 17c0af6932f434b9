"""The cases of the rule table on CuPy arrays, against the same case on NumPy arrays.

Whatever CuPy can run without a derivative has to differentiate, in every mode. A case with
several arguments is also traced in each alone, so that the others are plain CuPy arrays.
"""

import dataclasses
import functools
import warnings

import numpy as np
import pytest
from case_modules import CASE_MODULES, TESTS, cases_in
from checker import (
    assert_close,
    cotangents,
    directions,
    epsilon,
    leaves,
    map_leaves,
    pull,
    push_two,
    varies,
)
from device import cp, is_fault_of_installation, waits

from fwdgrad import jvp

# Of SciPy, CuPy has a part only in the special functions.
MODULES = [
    path
    for path in CASE_MODULES
    if not path.is_relative_to(TESTS / "scipy") or path.stem.startswith("test_special")
]
CASES = [(path.stem, case) for path in MODULES for case in cases_in(path)]
# NumPy computes this one itself, on the host: its only device array is read as a number.
CASES = [(m, c) for m, c in CASES if not str(c).startswith("interp([-2,0.5,4],[0,1],[1,2]")]

MODES = {
    "jvp": lambda f, xs, vs, ws, us: jvp(f, xs, vs),
    "batched": lambda f, xs, vs, ws, us: push_two(f, xs, vs, ws),
    "forward over reverse": lambda f, xs, vs, ws, us: jvp(lambda *xs: pull(f, xs, us), xs, ws),
}

# These rules look at values, and so wait for the device where the plain call may not.
WAITING = (
    *["det(complex[2,4,4]", "det(exactly[2,4,4]", "determinant_slope("],  # is it well conditioned?
    "polyfit(",  # has it full rank?
    *[f"{name}(complex" for name in ("gamma", "loggamma", "rgamma", "psi")],  # how many terms?
)


def uploaded(tree):
    return map_leaves(lambda x: cp.asarray(x) if isinstance(x, np.ndarray) else x, tree)


def downloaded(tree):
    return map_leaves(lambda x: x.get() if isinstance(x, cp.ndarray) else x, tree)


def with_the_others_constant(f, xs, i):
    return lambda x: f(*xs[:i], x, *xs[i + 1 :])


def by_one_argument(f, xs, vs, ws, us, i):
    g = with_the_others_constant(f, xs, i)
    return jvp(g, [xs[i]], [vs[i]]), pull(g, [xs[i]], us)


@pytest.mark.parametrize("case", [c for _, c in CASES], ids=[f"{m[5:]}:{c}" for m, c in CASES])
def test_rule(case):
    if str(case).startswith(".clip(array"):
        pytest.skip("the methods of a plain CuPy array take no traced argument")
    on_gpu = dataclasses.replace(case, args=uploaded(case.args), kwargs=uploaded(case.kwargs))
    xs = case.inputs()
    vectors = [xs, directions(xs, 1), directions(xs, 2)]
    moved = [[cp.asarray(x) for x in vector] for vector in vectors]
    with warnings.catch_warnings(action="ignore"):
        value = case(*xs)
        try:
            # On copies, since CuPy's polyfit writes into its argument.
            plain, plain_waits = waits(lambda: on_gpu(*[x.copy() for x in moved[0]]))
            assert_close(downloaded(plain), value, 1000 * epsilon(xs, value), "plain", 1.0)
        except Exception as error:
            if is_fault_of_installation(error):
                raise
            pytest.skip("CuPy itself does not compute what NumPy does")
        vectors.append(cotangents(value, 3))
        sides = [type(x) is cp.ndarray for x in leaves(plain) if varies(x)]
        moved.append([cp.asarray(u) if there else u for u, there in zip(vectors[-1], sides)])
        may_wait = plain_waits or str(case).startswith(WAITING)
        singly = {
            f"argument {i} alone": functools.partial(by_one_argument, i=i)
            for i in range(len(xs) if len(xs) > 1 else 0)
        }
        for name, mode in (MODES | singly).items():
            found, has_waited = waits(lambda mode=mode: mode(on_gpu, *moved))
            expected = mode(case, *vectors)
            assert_close(downloaded(found), expected, epsilon(xs, value) ** 0.6, name, 1.0)
            if name == "jvp":
                assert [type(x) is cp.ndarray for x in leaves(found[1]) if varies(x)] == sides
            assert may_wait or not has_waited, f"{name} waits for the device"
