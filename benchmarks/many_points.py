"""Two jobs that are loops in disguise: a Jacobian at many points, and one of collocation defects.

python benchmarks/many_points.py
"""

import os
import tempfile
import timeit

import numpy as np

from fwdgrad import jacfwd, jit, sparse_jacobian, vmap

KNOTS, STEP = 200, 0.02


def to_space(point):
    radius, polar, azimuth = point
    across = radius * np.sin(polar)
    return np.array([across * np.cos(azimuth), across * np.sin(azimuth), radius * np.cos(polar)])


def pendulum(state, torque):
    return np.array([state[1], torque - 9.81 * np.sin(state[0]) - 0.1 * state[1]])


def defects(z):
    """Of the trapezoidal rule, between each knot and the next."""
    states, torques, found = z[: 2 * KNOTS].reshape(KNOTS, 2), z[2 * KNOTS :], []
    for k in range(KNOTS - 1):
        slopes = pendulum(states[k], torques[k]) + pendulum(states[k + 1], torques[k + 1])
        found.append(states[k + 1] - states[k] - STEP / 2 * slopes)
    return np.concatenate(found)


def seconds(run, repeat=1):
    return min(timeit.repeat(run, number=1, repeat=repeat))


rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as os.environ["FWDGRAD_CACHE_DIR"]:
    points, jacobian = rng.uniform(size=(10_000, 3)), jacfwd(to_space)
    loop = seconds(lambda: [jacobian(point) for point in points])
    first, later = (seconds(lambda: vmap(jacobian)(points), repeat) for repeat in (1, 3))
    print(f"10,000 Jacobians: a Python loop takes {loop:.2f} s")
    print(
        f"  vmap is {loop / first:.0f}x as fast from an empty cache, and then {loop / later:.0f}x"
    )

    z, eager = rng.normal(size=3 * KNOTS), sparse_jacobian(defects)
    compiled, plain = jit(sparse_jacobian(defects)), seconds(lambda: defects(z), 20)
    first = seconds(lambda: compiled(z))
    assert abs(compiled(1.1 * z) - eager(1.1 * z)).max() < 1e-12
    print(f"Collocation on {KNOTS} knots: f takes {1e3 * plain:.2f} ms")
    print(f"  its sparse Jacobian takes {seconds(lambda: eager(z), 3) / plain:.0f} times that")
    print(
        f"  and {seconds(lambda: compiled(z), 20) / plain:.2f} times under jit ({first:.1f} s first)"
    )
