"""Check that cost grows no faster than the job: each task at one size and at ten times that.

    python scaling.py [names]

Exits 1 if a time grows more than 20-fold, or if forward mode's memory grows with the number of steps.
"""

import sys
import time
import tracemalloc

import numpy as np

import fwdgrad

TIME_GROWTH, MEMORY_GROWTH = 20.0, 2.0


def recurrence(x):
    """A thousand writes per 20,000 entries: a copy per write would show as a hundredfold growth."""
    out = np.zeros(len(x))
    for i in range(20, len(x), 20):
        out[i] = 0.5 * out[i - 20] + np.sin(x[i])
    return np.sum(out)


def trajectory(x):
    states = np.zeros((len(x) // 100, 100))
    for k in range(1, len(states)):
        states[k] = np.cos(states[k - 1]) * x[:100]
    return np.sum(states)


def reads(x):
    return sum(x[i] ** 2 for i in range(0, len(x), 20))


def stacked(x):
    return np.sum(np.stack([x[i : i + 20] ** 2 for i in range(0, len(x), 20)]))


def products(x):
    return np.sum(np.cumprod(1 + 1e-6 * x)) + np.prod(1 + 1e-6 * x)


def diffusion(x):
    return np.roll(x, 1) - 2 * x + np.roll(x, -1) + np.exp(x)


def jvp(f):
    return lambda x: fwdgrad.make_jvp(f)(x)(x)


FUNCTIONS = recurrence, trajectory, reads, stacked, products
TASKS = {
    **{f"jvp_{f.__name__}": jvp(f) for f in FUNCTIONS},
    **{f"grad_{f.__name__}": fwdgrad.grad(f) for f in FUNCTIONS},
    "hvp_recurrence": lambda x: fwdgrad.hvp(recurrence)(x, x),
    "hvp_reads": lambda x: fwdgrad.hvp(reads)(x, x),
    "jacfwd_recurrence": lambda x: fwdgrad.jacfwd(lambda p: recurrence(p[0] * x + p[1]))(x[:2]),
    "sparse_diffusion": lambda x: fwdgrad.sparse_jacobian(diffusion)(x),
}


def seconds(task, size):
    x, times = np.linspace(0.1, 1.0, size), []
    for _ in range(3):
        start = time.perf_counter()
        task(x)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(steps):
    def f(x):
        for _ in range(steps):
            x = x + 1e-3 * np.sin(x)
        return x

    tracemalloc.start()
    jvp(f)(np.ones(10_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main(names):
    rows = ["memory", *TASKS]
    if unknown := [name for name in names if name not in rows]:
        sys.exit(f"Unknown: {', '.join(unknown)}. Choose from: {', '.join(rows)}.")
    failed = []
    for name in names or rows:
        if name == "memory":
            growth, limit = peak_bytes(1000) / peak_bytes(100), MEMORY_GROWTH
        else:
            task = TASKS[name]
            growth, limit = seconds(task, 200_000) / seconds(task, 20_000), TIME_GROWTH
        print(f"{name:20} grows {growth:6.1f}x (limit {limit:.0f})", flush=True)
        if growth > limit:
            failed.append(name)
    print(f"grows too fast: {', '.join(failed)}" if failed else "all within their limits")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
