"""Time JVPs on a GPU beside plain CuPy's f and jax.jit. `gpu_report.py` runs this and the tests.

    python gpu.py [--smoke] [workload ...]

Needs CuPy. JAX is left out if it is not installed or sees no GPU. Every tangent is checked against
the one from NumPy arrays, and every timed call waits for the device. Exits 1 if a target is missed.
--smoke only shows that all of this runs: the sizes are tiny, and JAX may use the CPU.
"""

import importlib.util
import os
import statistics
import sys

import cupy
import numpy
from compare import ROUNDS, seconds
from workloads import WORKLOADS

import fwdgrad

SIZES = {"elementwise": 2**24, "stencil": 4096, "order_statistics": 16384, "gaussian_process": 4096}
SMOKE_SIZE = 4
TOLERANCES = {"float32": 1e-2, "float64": 1e-7}
# The most that the first one's time may be, as a multiple of the second one's: the geometric mean,
# and the worst case.
TARGETS = {("eager", "f"): (3.0, 3.0), ("jit", "jax.jit"): (1 / 1.5, 1.0)}

# Each of these yields contestants: a name, a function of (x, v), and how to upload and download.


def with_cupy(build, smoke):
    def waiting(run):
        def call(x, v):
            result = run(x, v)
            cupy.cuda.get_current_stream().synchronize()
            return result

        return call

    def jvp(x, v):
        return fwdgrad.jvp(f, (x,), (v,))

    f, _ = build(cupy)
    for name, run in {"f": lambda x, v: (f(x),), "eager": jvp, "jit": fwdgrad.jit(jvp)}.items():
        yield name, waiting(run), cupy.asarray, cupy.asnumpy


def with_jax(build, smoke):
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the others need memory too
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_default_matmul_precision", "highest")  # float32 as the others have it
    if smoke or jax.default_backend() == "gpu":
        f, _ = build(jax.numpy)
        run = jax.jit(lambda x, v: jax.jvp(f, (x,), (v,)))
        yield "jax.jit", lambda x, v: jax.block_until_ready(run(x, v)), jax.device_put, numpy.array


LIBRARIES = {"cupy": with_cupy, "jax": with_jax}


def race(name, dtype, smoke):
    """Each contestant's median seconds for a call, once its results have been checked."""

    def build(np):
        return WORKLOADS[name][1](np, SMOKE_SIZE if smoke else SIZES[name], dtype)

    f, x = build(numpy)
    rng = numpy.random.default_rng(1)
    points = [(x * scale, rng.normal(size=x.shape).astype(dtype)) for scale in (1.0, 1.001)]
    expected = fwdgrad.jvp(f, points[1][:1], points[1][1:])
    ready = {}
    for library in filter(importlib.util.find_spec, LIBRARIES):
        for who, run, upload, download in LIBRARIES[library](build, smoke):
            inputs = [tuple(map(upload, point)) for point in points]
            run(*inputs[0])  # it may compile
            for found, wanted in zip(map(download, run(*inputs[1])), expected):
                error = numpy.linalg.norm(found - wanted) / numpy.linalg.norm(wanted)
                if found.dtype != dtype or not error < TOLERANCES[dtype]:
                    sys.exit(f"{name}, {dtype}: {who} gives {found.dtype}, off by {error:.1e}")
            ready[who] = run, inputs
    rounds = [[seconds(*ready[who]) for who in ready] for _ in range(1 if smoke else ROUNDS)]
    return dict(zip(ready, map(statistics.median, zip(*rounds))))


def main(arguments):
    smoke, names = "--smoke" in arguments, [x for x in arguments if x != "--smoke"]
    if not SIZES.keys() >= set(names):
        return f"{__doc__}\nThe workloads are {', '.join(SIZES)}."
    ratios = {pair: {} for pair in TARGETS}
    for name in names or SIZES:
        for dtype in TOLERANCES:
            times = race(name, dtype, smoke)
            row = [f"{who} {1e3 * t:9.3f} ms" for who, t in times.items()]
            for ours, theirs in TARGETS:
                if theirs in times:
                    ratio = ratios[ours, theirs][f"{name} {dtype}"] = times[ours] / times[theirs]
                    row.append(f"{ours}/{theirs} {ratio:.2f}")
            print(f"{name:18}{dtype}", *row, sep="  ", flush=True)
    met = True
    for pair, found in ratios.items():
        most, most_at_worst = TARGETS[pair]
        verdict = "not measured, since the peer is not installed or sees no GPU"
        if found:
            mean, worst = statistics.geometric_mean(found.values()), max(found, key=found.get)
            verdict = f"mean {mean:.2f}, worst {found[worst]:.2f} on {worst}"
            met &= mean <= most and found[worst] <= most_at_worst
        print(f"{'/'.join(pair)}: {verdict} (targets: {most:.2f} and {most_at_worst:.2f})")
    return 0 if met or smoke else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
