"""Count the kernels that each GPU workload launches, beside those of plain CuPy's f.

    python launches.py

It needs no GPU, since it runs on the tests' stand-in for CuPy, and g++ for the compiled column. A call
that computes counts as one launch, although some of CuPy's take several, as `roll` does. Exits 1 if
an eager JVP takes more launches than its limit.
"""

import sys
from pathlib import Path

from workloads import WORKLOADS

import fwdgrad

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "gpu" / "stand_in"))
import cupy

LIMITS = {"elementwise": 28, "stencil": 154, "order_statistics": 63, "gaussian_process": 44}


def launches(run, x):
    run(x)  # it may compile
    before = cupy.cuda._counts["launches"]
    run(x)
    return cupy.cuda._counts["launches"] - before


def counts(name):
    f, x = WORKLOADS[name][1](cupy, 8)

    def jvp(x):
        return fwdgrad.jvp(f, (x,), (x,))

    runs = {"f": f, "JVP": jvp, "grad": fwdgrad.grad(lambda x: f(x).sum())}
    runs["compiled JVP"] = fwdgrad.jit(jvp)
    return {who: launches(run, cupy.asarray(x)) for who, run in runs.items()}


def main():
    met = True
    for name, limit in LIMITS.items():
        found = counts(name)
        row = [f"{who} {n:3}" for who, n in found.items()]
        print(f"{name:18}", *row, f"JVP/f {found['JVP'] / found['f']:.1f}", sep="  ")
        met &= found["JVP"] <= limit
    return 0 if met else 1


if __name__ == "__main__":
    sys.exit(main())
