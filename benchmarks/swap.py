"""What the import swap adds to one call, in an ordinary module: this one."""

import math
import os
import timeit
from math import exp

import numpy as np
from numpy import zeros

from fwdgrad import deriv

WEIGHTS = np.linspace(0.0, 1.0, 100)
step = 0.0


def helper(x):  # never called, but it gives the swap an ordinary module's names to rebind
    out = zeros(2)
    out[0] = math.sin(x) * exp(x)
    return out


class Model:
    def __init__(self):
        self.weights, self.activation = WEIGHTS, np.tanh

    def square(self, x):
        return x * x


def square(x):  # does next to nothing, so that all of the difference is the swap
    return x * x


def rebinding(call):
    """As a loop at the top level of a script does."""
    global step
    step = step + 1.0
    call(1.0)


def microseconds(call):
    """The best of many short runs, with the swap on and off in turn."""
    best = {"1": math.inf, "0": math.inf}
    for _ in range(40):
        for setting in best:
            os.environ["FWDGRAD_SWAP_IMPORTS"] = setting
            best[setting] = min(best[setting], timeit.timeit(call, number=50) / 50 * 1e6)
    return best["1"], best["0"]


def main():
    function, method = deriv(square), deriv(Model().square)
    calls = {
        "function": lambda: function(1.0),
        "method": lambda: method(1.0),
        "function, a global rebound": lambda: rebinding(function),
    }
    print(f"{'microseconds per call':28}{'on':>8}{'off':>8}{'added':>8}{'on/off':>8}")
    for name, call in calls.items():
        on, off = microseconds(call)
        print(f"{name:28}{on:8.1f}{off:8.1f}{on - off:8.1f}{on / off:8.2f}")


if __name__ == "__main__":
    main()
