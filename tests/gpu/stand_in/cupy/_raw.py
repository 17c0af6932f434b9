"""RawKernel: checks the source with NVRTC if that is installed, and runs it on the CPU."""

import ctypes
import functools
import hashlib
import math
import os
import re
import runpy
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

import numpy as np

from . import cuda
from ._array import SCALARS, ndarray

TIMEOUT = 60  # seconds, for one launch
HEADER = Path(__file__).with_name("launch.h").read_text()
CACHE = Path(tempfile.gettempdir(), f"fwdgrad-stand-in-{os.getuid()}")
KERNEL = re.compile(r"__global__\s+(?:void\s+|__launch_bounds__\(.*?\)\s*)+(\w+)\s*\(")
C_TYPES = {"bool": "?", "char": "b", "signed char": "b", "unsigned char": "B", "float": "f"}
C_TYPES |= {"double": "d", "int": "i", "unsigned int": "I", "short int": "h", "long int": "l"}
C_TYPES |= {"short unsigned int": "H", "long unsigned int": "L", "long long int": "q"}
C_TYPES |= {"long long unsigned int": "Q"}

_nvrtc = runpy.run_path(str(Path(__file__).parents[3] / "support" / "nvrtc.py"))


@functools.cache
def _build(code, options):
    """The library, and a lock for its static variables."""
    if shutil.which("g++") is None:
        raise unittest.SkipTest("running a kernel on the CPU needs g++")
    source = HEADER + code + "".join(f"\nENTRY_POINTS({name})" for name in KERNEL.findall(code))
    is_checked = _nvrtc["available"]()
    path = CACHE / (
        hashlib.sha256(repr((source, options, is_checked)).encode()).hexdigest() + ".so"
    )
    CACHE.mkdir(mode=0o700, exist_ok=True)
    if CACHE.stat().st_uid != os.getuid():
        raise PermissionError(f"{CACHE} belongs to another user")
    if not path.exists():
        if is_checked:
            _nvrtc["check"](code, options)
        partial = path.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        flags = ["-std=c++17", "-O1", "-shared", "-fPIC", *(x for x in options if x[:2] == "-D")]
        command = ["g++", *flags, "-o", partial, "-x", "c++", "-"]
        built = subprocess.run(command, input=source, text=True, capture_output=True)
        if built.returncode:
            raise RuntimeError(built.stderr)
        partial.replace(path)
    return ctypes.CDLL(str(path)), threading.Lock()


def _argument(x, c_type):
    """The bytes that a launch would pass. CuPy checks nothing here, and computes nonsense."""
    element = C_TYPES.get(re.sub(r"const|__restrict__|\*", "", c_type).strip())
    if isinstance(x, ndarray):
        if "*" in c_type and ("void" in c_type or (element and x.dtype == element)):
            return np.array(x.data.ptr, np.uintp)
    elif "*" not in c_type and (
        type(x) in SCALARS or (isinstance(x, np.ndarray | np.void) and x.size == 1)
    ):
        value = np.array(x)
        if value.dtype == element if element else value.dtype.kind == "V":  # "V" is a struct
            return value
    raise TypeError(f"{type(x)} of dtype {getattr(x, 'dtype', None)} was passed for `{c_type}`")


class RawKernel:
    def __init__(self, code, name, options=(), backend="nvrtc"):
        if not isinstance(options, tuple):
            raise TypeError("options must be a tuple")
        self.code, self.name, self.options, self.backend = code, name, options, backend

    def compile(self, log_stream=None):
        library, _ = _build(self.code, self.options)
        if not (hasattr(library, self.name) and self.name in KERNEL.findall(self.code)):
            raise RuntimeError(f'CUDA_ERROR_NOT_FOUND: no extern "C" kernel is named {self.name}')

    def __call__(self, grid, block, args, *, shared_mem=0, stream=None):
        if not all(type(x) is tuple for x in (grid, block, args)):
            raise TypeError("grid, block and args must be tuples")
        if shared_mem:
            raise NotImplementedError("the stand-in does not model dynamic shared memory")
        grid, block = ([max(n, 1) for n in (*sizes, 1, 1)[:3]] for sizes in (grid, block))
        if math.prod(block) > 1024 or grid[0] >= 2**31 or max(grid[1:]) >= 2**16:
            raise RuntimeError(f"CUDA_ERROR_INVALID_VALUE: {grid} blocks of {block} threads")
        self.compile()
        library, lock = _build(self.code, self.options)
        spelled = ctypes.CFUNCTYPE(ctypes.c_char_p)((f"types_of_{self.name}", library))().decode()
        c_types = re.findall(r"[^,\s][^,]*", re.search(r"\(\*\)\((.*)\)", spelled)[1])
        if len(args) != len(c_types):
            raise TypeError(f"{self.name} takes {len(c_types)} arguments, not {len(args)}")
        values = [_argument(x, c_type) for x, c_type in zip(args, c_types)]
        addresses = (ctypes.c_void_p * len(values))(*(x.ctypes.data for x in values))
        sizes, outcome = (ctypes.c_uint * 6)(*grid, *block), []

        def launch(*_kept_alive):
            with lock:
                entry = getattr(library, f"launch_{self.name}")
                outcome.append(entry(sizes, addresses, "__syncthreads" in self.code))

        cuda._counts["launches"] += 1
        thread = threading.Thread(target=launch, args=(args, values), daemon=True)
        thread.start()
        thread.join(TIMEOUT)
        if not outcome:
            raise TimeoutError(f"{self.name} is still running after {TIMEOUT} s")
        if not outcome[0]:
            raise RuntimeError(f"only some threads of a block of {self.name} reach __syncthreads")
