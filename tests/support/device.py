"""CuPy for the tests: the real one where there is a GPU, and the stand-in elsewhere."""

import contextlib
import importlib.util
import subprocess
import sys
import types
import warnings
from pathlib import Path

import pytest

STAND_IN = str(Path(__file__).parents[1] / "gpu" / "stand_in")
HAS_WHEEL = importlib.util.find_spec("cupy_backends") is not None

# Another process asks, since the real CuPy cannot be unloaded to make room for the stand-in.
_ASK = [sys.executable, "-c", "import cupy; assert cupy.is_available()"]
ON_GPU = "cupy_backends" in sys.modules or (
    HAS_WHEEL and subprocess.run(_ASK, capture_output=True).returncode == 0
)

with pytest.MonkeyPatch.context() as patch:
    if not ON_GPU:
        patch.setattr(sys, "path", [STAND_IN, *sys.path])
    import cupy as cp
    import cupyx
    import cupyx.scipy.linalg
    import cupyx.scipy.special


def where_tests_ran():
    if not ON_GPU:
        return "The CuPy tests ran on the stand-in, on the CPU. No GPU was used."
    name = cp.cuda.runtime.getDeviceProperties(cp.cuda.runtime.getDevice())["name"].decode()
    return f"The CuPy tests ran on real CuPy {cp.__version__}, on the device {name!r}."


def is_fault_of_installation(error):
    """Whether CUDA itself has failed or lacks a library, which is never a reason to skip a test."""
    is_cudas = type(error).__module__.startswith(("cupy_backends", "cupy.cuda", "cuda."))
    return is_cudas or isinstance(error, ImportError | OSError)


stand_in_only = pytest.mark.skipif(ON_GPU, reason="only the stand-in does this")


@contextlib.contextmanager
def counting():
    """Yields the block's `syncs`, `downloads`, `uploads` and `launches`, complete once it ends."""
    if ON_GPU:
        pytest.skip("only the stand-in counts")
    before, counted = dict(cp.cuda._counts), types.SimpleNamespace()
    try:
        yield counted
    finally:
        vars(counted).update({kind: n - before[kind] for kind, n in cp.cuda._counts.items()})


@contextlib.contextmanager
def no_syncs():
    """Raises `cupyx.DeviceSynchronized` at the line that makes the host wait for the device."""
    with contextlib.ExitStack() as stack:
        with warnings.catch_warnings(action="ignore"):  # CuPy has deprecated it
            stack.enter_context(cupyx.allow_synchronize(False))
        yield


def waits(run):
    """The result, and whether the host had to wait for the device on the way."""
    try:
        with no_syncs():
            return run(), False
    except cupyx.DeviceSynchronized:
        return run(), True
