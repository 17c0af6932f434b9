"""Calibrate a rainfall-runoff model with thresholds on ten years of daily steps.

The model is plain Python with `if`, `min` and `max`. `jit` compiles its Jacobian once, as a loop,
and the same code serves every step of the optimiser, whichever branches the days then take.
"""

import math
import time

import numpy as np
from scipy.optimize import least_squares

from fwdgrad import jacfwd, jit

rng, days = np.random.default_rng(0), np.arange(3650)
season = -np.cos(2 * np.pi * days / 365)
rain = rng.gamma(0.7, 9.0, len(days)) * (rng.random(len(days)) < 0.45)  # mm
temperature = 7 + 11 * season + rng.normal(0, 3, len(days))  # degrees Celsius

NAMES = "melt rate", "soil capacity", "evaporation", "overflow level", "fast rate", "slow rate"


def river_flow(p):
    melt_rate, capacity, evaporation, overflow_level, fast_rate, slow_rate = p
    snow, soil, groundwater, flow = 0.0, 50.0, 20.0, []
    for water, degrees in zip(rain, temperature):
        if degrees < 0:
            snow, water = snow + water, 0.0
        else:
            melt = min(snow, melt_rate * degrees)
            snow, water = snow - melt, water + melt
            soil *= math.exp(-evaporation * degrees / capacity)
        soil += water
        if soil > capacity:
            soil, groundwater = capacity, groundwater + soil - capacity
        flow.append(slow_rate * groundwater + fast_rate * max(groundwater - overflow_level, 0))
        groundwater -= flow[-1]
    return np.array(flow)


truth = np.array([3.0, 120.0, 0.2, 30.0, 0.25, 0.03])
observed = river_flow(truth) + rng.normal(0, 0.2, len(days))


def residuals(p):
    return river_flow(p) - observed


guess = np.array([2.0, 90.0, 0.3, 20.0, 0.15, 0.05])
misfit, jacobian = jit(residuals), jit(jacfwd(residuals))
for label in ("compiling included", "compiled already"):
    start = time.perf_counter()
    fit = least_squares(misfit, guess, jacobian, bounds=(0, np.inf), x_scale=guess)
    print(f"{fit.njev} Jacobians, {time.perf_counter() - start:.3f} s, {label}")

errors = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)) * np.mean(fit.fun**2))
for name, found, error, true in zip(NAMES, fit.x, errors, truth):
    print(f"{name:15}{found:9.4f} +- {error:.4f}   (true: {true})")
