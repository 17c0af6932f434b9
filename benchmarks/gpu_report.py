"""Check and time fwdgrad on a GPU within eight minutes, and write a short report.

    python benchmarks/gpu_report.py [--output gpu-report.md] [--smoke]

Needs the extras test and gpu, and JAX for CUDA. It fails if there is no GPU, if a CUDA library is
missing, if a test fails, if a speed target is missed, or if time runs out. The report says which.
--smoke only shows that all of this runs: the timed sizes are tiny, and JAX may use the CPU.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 470  # for everything
SHOWN_LINES = 25  # of each stage's output, from its end
WORKERS = min(8, os.cpu_count() or 1)  # most of the time goes into NVRTC; each takes GPU memory


def describe_machine(smoke):
    """Use each CUDA library once, so that a missing one is named before any test can skip it."""
    import cupy
    import numpy

    if "cupy_backends" not in sys.modules:
        sys.exit(f"This is not the real CuPy: {cupy.__file__}")
    if not cupy.is_available():
        sys.exit("CuPy finds no GPU.")
    import jax

    runtime = cupy.cuda.runtime
    print("Device:", runtime.getDeviceProperties(runtime.getDevice())["name"].decode())
    print(f"CUDA {runtime.runtimeGetVersion()}, driver {runtime.driverGetVersion()}")
    print(*[f"{x.__name__} {x.__version__}" for x in (cupy, jax, numpy)], sep=", ")
    matrix = numpy.array([[2.0, 1.0], [1.0, 3.0]])
    for library, use in {
        "NVRTC": lambda xp, a: xp.sin(a),
        "cuBLAS": lambda xp, a: a @ a,
        "cuSOLVER": lambda xp, a: xp.linalg.cholesky(a),
        "cuFFT": lambda xp, a: xp.fft.fft(a),
        "Thrust": lambda xp, a: xp.sort(a),
    }.items():
        print(library, end=": ", flush=True)
        numpy.testing.assert_allclose(use(cupy, cupy.asarray(matrix)).get(), use(numpy, matrix))
        print("works")
    if jax.default_backend() != "gpu" and not smoke:
        sys.exit("JAX finds no GPU. Install jax[cuda13].")


def stages(smoke):
    """Each has a title, the most seconds that it may take, and its arguments for Python."""
    flags = ["--smoke"] * smoke
    tests = ["tests/gpu", "-m", "not cupy_wheel", "-q", "--tb=no", "-n", str(WORKERS)]
    return [
        ("Machine", 60, ["benchmarks/gpu_report.py", "--describe", *flags]),
        # A warning would mean that jit has fallen back to running uncompiled.
        ("Speed", 180, ["-W", "error::RuntimeWarning", "benchmarks/gpu.py", *flags]),
        ("Tests", SECONDS, ["-m", "pytest", *tests]),
    ]


def run(arguments, seconds):
    """The verdict, and the end of the output."""
    environment = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "PYTHONUNBUFFERED": "1"}
    with tempfile.TemporaryFile("w+") as log:
        try:
            done = subprocess.run(
                [sys.executable, *arguments],
                cwd=ROOT,
                env=environment,
                stdout=log,
                stderr=log,
                timeout=seconds,
            )
            verdict = "FAILED" if done.returncode else "passed"
        except subprocess.TimeoutExpired:
            verdict = "FAILED, out of time"
        log.seek(0)
        lines = [line for line in log.read().splitlines() if not line.endswith("%]")]
    return verdict, lines[-SHOWN_LINES:]


def main(output, smoke):
    deadline, verdicts = time.monotonic() + SECONDS, []
    report = ["# fwdgrad on a GPU" + " (a smoke run: its times mean nothing)" * smoke]
    print(report[0], flush=True)
    for title, limit, arguments in stages(smoke):
        start = time.monotonic()
        verdict, lines = run(arguments, min(limit, deadline - start))
        verdicts.append(verdict)
        heading = f"## {title}: {verdict}, after {time.monotonic() - start:.0f} s"
        report.append("\n".join(["", heading, "", "```", *lines, "```"]))
        print(report[-1], flush=True)
        output.write_text("\n".join(report) + "\n")
        if verdicts[0] != "passed":  # the tests would go on to pass, on the stand-in
            break
    return int(set(verdicts) != {"passed"})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("--output", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--smoke", action="store_true")
    parser.add_argument("--describe", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.describe:
        describe_machine(options.smoke)
    else:
        sys.exit(main(options.output, options.smoke))
