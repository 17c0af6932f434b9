"""How much does an epidemic's peak move with its rates? Plain NumPy, eager and compiled."""

import numpy as np

from fwdgrad import jit, make_jvp


def peak_infected(rates):
    """The largest share of people infected at once, in the SIR model."""
    infection, recovery = rates
    susceptible, infected, history = 0.999, 0.001, []
    for _ in range(300):
        new_cases = 0.5 * infection * susceptible * infected
        susceptible, infected = susceptible - new_cases, infected * (1 - 0.5 * recovery) + new_cases
        history.append(infected)
    return np.max(np.stack(history))


def slope(rates, direction):
    return make_jvp(peak_infected)(rates)(direction)[1]


rates, compiled_slope = np.array([0.3, 0.1]), jit(slope)
print(f"peak: {peak_infected(rates):.6f}")
for name, direction in zip(["infection", "recovery"], np.eye(2)):
    step = 1e-6 * direction
    difference = (peak_infected(rates + step) - peak_infected(rates - step)) / 2e-6
    print(
        f"d peak / d {name}: {slope(rates, direction):.6f} "
        f"(compiled {compiled_slope(rates, direction):.6f}, finite differences {difference:.6f})"
    )
