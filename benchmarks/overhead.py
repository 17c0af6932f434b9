"""Time a JVP of each program in programs/, eager and compiled, as a multiple of plain f(x).

python benchmarks/overhead.py [names]
"""

import importlib.util
import itertools
import statistics
import sys
import time
import warnings
from pathlib import Path

import numpy as np

import fwdgrad

ROUND_SECONDS = 0.02


def programs():
    for path in sorted(Path(__file__).with_name("programs").glob("*.py")):
        spec = importlib.util.spec_from_file_location(f"programs_{path.stem}", path)
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        yield from module.PROGRAMS.items()


def seconds(run, points):
    """The best of three rounds, on inputs that change from call to call."""
    for x in points:
        run(x)
    best = np.inf
    for _ in range(3):
        start = time.perf_counter()
        for calls, x in enumerate(itertools.cycle(points), 1):
            run(x)
            if (elapsed := time.perf_counter() - start) > ROUND_SECONDS:
                best = min(best, elapsed / calls)
                break
    return best


def main(names):
    eager, compiled = [], []
    print(f"{'':36}{'f (ms)':>9}{'eager':>9}{'compiled':>10}")
    for f, x in programs():
        if names and f.__name__ not in names:
            continue
        v = np.random.default_rng(0).uniform(-1, 1, np.shape(x))[()]
        points = [x, x + 1e-6 * v]

        def push(x, f=f, v=v):
            return fwdgrad.make_jvp(f)(x)(v)

        try:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                plain, *times = (seconds(run, points) for run in (f, push, fwdgrad.jit(push)))
        except fwdgrad.DifferentiationError:
            print(f"{f.__name__:36}refused")
            continue
        eager.append(times[0] / plain)
        compiled.append(times[1] / plain)
        note = "  runs uncompiled" * any("uncompiled" in str(w.message) for w in caught)
        print(
            f"{f.__name__:36}{1e3 * plain:9.3f}{eager[-1]:8.1f}x{compiled[-1]:9.2f}x{note}",
            flush=True,
        )
    means = [statistics.geometric_mean(ratios) for ratios in (eager, compiled)]
    print(f"{'geometric mean':45}{means[0]:8.1f}x{means[1]:9.2f}x")


if __name__ == "__main__":
    main(sys.argv[1:])
