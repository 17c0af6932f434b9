"""The two ways in which jit runs a graph."""

import contextlib
import os
import warnings
from unittest import mock

import pytest

from fwdgrad.jit import compilers, function

try:
    HAS_COMPILER = bool(compilers.installed())
except compilers.BuildError:
    HAS_COMPILER = False
BACKENDS = ["c", "numpy"] if HAS_COMPILER else ["numpy"]
needs_compiler = pytest.mark.skipif(not HAS_COMPILER, reason="there is no C compiler")


@contextlib.contextmanager
def using(backend):
    """In this block, falling back from the backend in any way is an error."""
    if backend not in BACKENDS:
        pytest.skip("there is no C compiler")
    environment = {"CC": "no-such-compiler"} if backend == "numpy" else {}
    with (
        warnings.catch_warnings(),
        mock.patch.dict(os.environ, environment),
        mock.patch.object(function, "_reported_build_failures", set()),
    ):
        warnings.filterwarnings("error", "fwdgrad.jit")
        if backend == "numpy":
            warnings.filterwarnings("ignore", "fwdgrad.jit replays")
        yield
