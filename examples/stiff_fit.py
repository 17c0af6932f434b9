"""Fit the three rate constants of Robertson's stiff reaction to noisy data, through solve_ivp."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

from fwdgrad import jacfwd

TRUE_RATES = np.array([0.04, 1e4, 3e7])
TIMES = np.geomspace(1e-4, 1e3, 25)
NOISE = 0.01
SCALES = np.array([[1], [2e4], [1]])  # the intermediate is scarce, and is measured more finely


def reaction(t, y, rates):
    decay, pairing = rates[0] * y[0] - rates[1] * y[1] * y[2], rates[2] * y[1] ** 2
    return [-decay, decay - pairing, pairing]


def concentrations(log_rates, times=TIMES):
    solution = solve_ivp(
        reaction,
        (0, times[-1]),
        [1, 0, 0],
        method="LSODA",
        t_eval=times,
        args=(np.exp(log_rates),),
        rtol=1e-6,
        atol=1e-11,
    )
    return SCALES * solution.y


def misfit(log_rates):
    return np.ravel(concentrations(log_rates) - data)


noise = np.random.default_rng(0).normal(0, NOISE, (3, len(TIMES)))
data = concentrations(np.log(TRUE_RATES)) + noise
guess = np.log([0.1, 3e3, 1e7])
fit = least_squares(misfit, guess, jac=jacfwd(misfit), ftol=1e-5)
errors = NOISE * np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)))
for true, found, error in zip(TRUE_RATES, np.exp(fit.x), errors):
    print(f"rate {found:10.4g} ± {error:5.1%}   (true {true:g})")
assert np.all(np.abs(fit.x - np.log(TRUE_RATES)) < 4 * errors)

fine = np.geomspace(TIMES[0], TIMES[-1], 200)
figure, axes = plt.subplots(figsize=(7, 4), layout="constrained")
guessed, fitted = concentrations(guess, fine), concentrations(fit.x, fine)
for name, measured, before, after in zip(["A", "B (times 20,000)", "C"], data, guessed, fitted):
    (line,) = axes.semilogx(fine, after, label=name)
    axes.semilogx(fine, before, ":", color=line.get_color())
    axes.semilogx(TIMES, measured, "o", color=line.get_color(), markersize=4)
axes.set(xlabel="time", ylabel="concentration", title="Data, first guess (dotted) and fit")
axes.legend()
figure.savefig("stiff_fit.png", dpi=120)
print("wrote stiff_fit.png")
