"""The GPU benchmarks run, and their contestants agree. No time is judged."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from device import ON_GPU, STAND_IN

ROOT = Path(__file__).parents[2]


def run(script, *arguments, on_stand_in=not ON_GPU):
    paths = [str(ROOT), *[STAND_IN] * on_stand_in, os.environ.get("PYTHONPATH", "")]
    return subprocess.run(
        [sys.executable, ROOT / "benchmarks" / script, *arguments],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
        capture_output=True,
        text=True,
    )


def test_the_benchmark_runs():
    done = run("compare.py", "gpu", "--smoke", "elementwise")
    assert done.returncode == 0, done.stderr
    assert "float32" in done.stdout and "eager/f: mean" in done.stdout


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_launch_counts_stay_within_their_limits():
    done = run("launches.py")
    assert done.returncode == 0, done.stdout + done.stderr
    assert done.stdout.count("JVP/f") == 4


def test_the_report_fails_without_a_gpu(tmp_path):
    report = tmp_path / "report.md"
    assert run("gpu_report.py", "--output", report, "--smoke", on_stand_in=True).returncode == 1
    text = report.read_text()
    assert "Machine: FAILED" in text and "not the real CuPy" in text and "passed" not in text
