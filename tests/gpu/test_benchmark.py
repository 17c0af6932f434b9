"""The GPU benchmark runs, and its contestants agree. No time is judged."""

import os
import subprocess
import sys
from pathlib import Path

from device import ON_GPU, STAND_IN

ROOT = Path(__file__).parents[2]


def test_the_benchmark_runs():
    paths = [str(ROOT)] if ON_GPU else [str(ROOT), STAND_IN]
    done = subprocess.run(
        [sys.executable, ROOT / "benchmarks" / "compare.py", "gpu", "--smoke", "elementwise"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(paths)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert "float32" in done.stdout and "eager/f: mean" in done.stdout
