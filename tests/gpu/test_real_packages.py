"""The substitutes for a GPU, against the real CuPy and NVRTC."""

import json
import os
import subprocess
import sys
from pathlib import Path

import nvrtc
import pytest
from device import HAS_WHEEL, STAND_IN

pytestmark = pytest.mark.cupy_wheel
needs_cupy = pytest.mark.skipif(not HAS_WHEEL, reason="needs cupy-cuda13x")
needs_nvrtc = pytest.mark.skipif(not nvrtc.available(), reason="needs nvidia-cuda-nvrtc")


def output_of(script, **environment):
    command = [sys.executable, Path(__file__).with_name(script)]
    return json.loads(subprocess.check_output(command, env=os.environ | environment, timeout=300))


@needs_cupy
def test_the_manifest_describes_the_real_cupy():
    committed = json.loads(Path(STAND_IN, "cupy", "manifest.json").read_text())
    assert output_of("make_manifest.py") == committed


@needs_cupy
def test_the_stand_in_dispatches_refuses_and_makes_views_as_cupy_does():
    real = output_of("dispatch_table.py")
    ours = output_of("dispatch_table.py", PYTHONPATH=STAND_IN)
    known = {expression: outcome for expression, outcome in real.items() if outcome != "unknown"}
    assert {expression: ours[expression] for expression in known} == known
    assert len(known) > 0.85 * len(real)
    assert real["operator.iadd(a, box)"] == "hook cupy_add nin=2 ['ndarray', 'Probe', 'ndarray'] {}"


OPERATORS_REACH_US = """
import operator, traceback, cupy, numpy as np, fwdgrad
from dispatch_table import on_device

a = on_device(np.eye(2))
fwdgrad.operators.calling.private_copy = lambda array: array  # to copy it would take a GPU

def f(x):
    for op in lambda a, x: a @ x, lambda a, x: a < x, operator.matmul, operator.eq, operator.mul:
        try:
            op(a, x)
        except Exception:  # with no GPU, what counts is how far it came
            assert "in process" in traceback.format_exc()
    raise SystemExit

fwdgrad.make_jvp(f)(a)(a)
"""


@needs_cupy
def test_the_operators_of_a_real_array_hand_over_to_a_traced_one():
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(here), str(here.parents[1])])}
    subprocess.run([sys.executable, "-c", OPERATORS_REACH_US], env=environment, check=True)


def storing(value):
    return f'extern "C" __global__ void k(double* y) {{ y[threadIdx.x] = {value}; }}'


@needs_nvrtc
def test_nvrtc_accepts_a_kernel():
    nvrtc.check(storing("erf(y[0]) + __longlong_as_double(1LL)"))


@needs_nvrtc
@pytest.mark.parametrize(
    "value", ["NAN", "M_PI", "(int64_t)1", "std::sin(1.0)", "fmax(1.0f, y[0])"]
)
def test_nvrtc_rejects_what_only_a_host_compiler_knows(value):
    with pytest.raises(RuntimeError, match="error"):
        nvrtc.check(storing(value))
