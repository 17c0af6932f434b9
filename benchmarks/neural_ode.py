"""The gradient of a neural ODE, as a multiple of the time of the function itself.

python benchmarks/neural_ode.py
"""

import time
import timeit

import numpy as np
from scipy.integrate import solve_ivp

from fwdgrad import grad, make_jvp

STATES = 4
TIMES = np.linspace(0, 5, 20)
TARGET = np.cos(TIMES + np.arange(STATES)[:, None])


def loss(weights):
    first, bias, second = np.split(weights.reshape(-1, 2 * STATES + 1), [STATES, STATES + 1], 1)
    bias, second = bias[:, 0], second.T / np.sqrt(len(second))

    def rate(t, y):
        return second @ np.tanh(first @ y + bias)

    path = solve_ivp(rate, (0, TIMES[-1]), TARGET[:, 0], t_eval=TIMES, rtol=1e-6, atol=1e-8).y
    return np.mean((path - TARGET) ** 2)


def seconds(f, x, repeat):
    return min(timeit.repeat(lambda: f(x), timer=time.process_time, number=1, repeat=repeat))


rng = np.random.default_rng(0)
print("weights    f, ms   gradient / f   difference from forward mode")
for hidden in (22, 222, 2222):
    weights, direction = rng.normal(size=(2, hidden * (2 * STATES + 1)))
    error = grad(loss)(weights) @ direction / make_jvp(loss)(weights)(direction)[1] - 1
    plain, gradient = seconds(loss, weights, 20), seconds(grad(loss), weights, 3)
    print(f"{weights.size:7,} {1e3 * plain:8.2f} {gradient / plain:14.0f} {abs(error):30.0e}")
