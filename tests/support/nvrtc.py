"""Compiles CUDA source with the real NVRTC, which needs its wheel but neither CuPy nor a GPU."""

import ctypes
import functools
import sys
from pathlib import Path

# The ones that CuPy adds to every RawKernel, and an architecture.
OPTIONS = "-arch=sm_90", "--std=c++17", "-ftz=true", "--device-as-default-execution-space"


@functools.cache
def _library():
    for entry in sys.path:
        for path in Path(entry).glob("nvidia/*/lib/libnvrtc.so.*"):
            for builtins in path.parent.glob("libnvrtc-builtins.so.*"):
                ctypes.CDLL(str(builtins))  # NVRTC asks for it by name alone
            return ctypes.CDLL(str(path))
    return None


def available():
    return _library() is not None


def check(source, options=()):
    """Raise RuntimeError, with the compiler's log, unless the source compiles."""
    library = _library()
    if library is None:
        raise ModuleNotFoundError("this check needs: pip install nvidia-cuda-nvrtc")
    program, size = ctypes.c_void_p(), ctypes.c_size_t()
    given = {
        option.lstrip("-").partition("=")[0]: option.encode() for option in (*OPTIONS, *options)
    }
    flags = (ctypes.c_char_p * len(given))(*given.values())
    library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"k.cu", 0, None, None)
    try:
        if library.nvrtcCompileProgram(program, len(flags), flags):
            library.nvrtcGetProgramLogSize(program, ctypes.byref(size))
            log = ctypes.create_string_buffer(size.value)
            library.nvrtcGetProgramLog(program, log)
            raise RuntimeError(log.value.decode())
    finally:
        library.nvrtcDestroyProgram(ctypes.byref(program))
