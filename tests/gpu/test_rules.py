"""The cases of the rule table on CuPy arrays, against the same case on NumPy arrays.

Whatever CuPy can run without a derivative has to differentiate, in every mode.
"""

import dataclasses
import runpy
import warnings
from pathlib import Path

import numpy as np
import pytest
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
from device import counting, cp

from fwdgrad import jvp

MODULES = sorted((Path(__file__).parents[1] / "rules").glob("test_*.py"))
# CuPy has no part in these.
MODULES = [path for path in MODULES if not path.stem.startswith(("test_scipy", "test_stats"))]
CASES = [
    (path.stem, case) for path in MODULES for case in runpy.run_path(str(path)).get("CASES", [])
]

MODES = {
    "jvp": lambda f, xs, vs, ws, us: jvp(f, xs, vs),
    "batched": lambda f, xs, vs, ws, us: push_two(f, xs, vs, ws),
    "forward over reverse": lambda f, xs, vs, ws, us: jvp(lambda *xs: pull(f, xs, us), xs, ws),
}


def uploaded(tree):
    return map_leaves(lambda x: cp.asarray(x) if isinstance(x, np.ndarray) else x, tree)


def downloaded(tree):
    return map_leaves(lambda x: x.get() if isinstance(x, cp.ndarray) else x, tree)


def waits(run):
    """The result, and whether the host had to wait for the device on the way."""
    with counting() as counted:
        result = run()
    return result, bool(counted.syncs or counted.downloads)


@pytest.mark.parametrize("case", [c for _, c in CASES], ids=[f"{m[5:]}:{c}" for m, c in CASES])
def test_rule(case):
    on_gpu = dataclasses.replace(case, args=uploaded(case.args), kwargs=uploaded(case.kwargs))
    xs = case.inputs()
    vectors = [xs, directions(xs, 1), directions(xs, 2)]
    moved = [[cp.asarray(x) for x in vector] for vector in vectors]
    with warnings.catch_warnings(action="ignore"):
        value = case(*xs)
        try:
            plain, plain_waits = waits(lambda: on_gpu(*moved[0]))
            assert_close(downloaded(plain), value, 1000 * epsilon(xs, value), "plain", 1.0)
        except Exception:
            pytest.skip("CuPy itself does not compute what NumPy does")
        vectors.append(cotangents(value, 3))
        moved.append([cp.asarray(u) for u in vectors[-1]])
        for name, mode in MODES.items():
            found, has_waited = waits(lambda mode=mode: mode(on_gpu, *moved))
            expected = mode(case, *vectors)
            assert_close(downloaded(found), expected, epsilon(xs, value) ** 0.6, name, 1.0)
            if name == "jvp":
                sides = [type(x) is cp.ndarray for x in leaves(plain) if varies(x)]
                assert [type(x) is cp.ndarray for x in leaves(found[1]) if varies(x)] == sides
            assert plain_waits or not has_waited, f"{name} waits for the device"
