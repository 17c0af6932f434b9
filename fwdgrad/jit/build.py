"""Compiles C with the system's compiler, and keeps the libraries in a cache on disk."""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

# Never -ffast-math, which breaks NaN and infinity; and no fused multiply-add, which NumPy lacks.
_FLAGS = [
    "-O1",
    "-shared",
    "-fPIC",
    "-pipe",
    "-w",
    "-fwrapv",
    "-ffp-contract=off",
    "-fno-math-errno",
]
# sin and cos as built-ins would be merged into sincos, which keeps a loop scalar.
_TUNING = ["-march=native", "-fopenmp-simd", "-ftree-vectorize", "-fno-trapping-math"]
_TUNING += [f"-fno-builtin-{name}" for name in ("sin", "cos", "sinf", "cosf")]
_DIGEST_SIZE = hashlib.sha256().digest_size


class BuildError(Exception):
    """There is no compiler, or it failed."""


def compiler() -> list[str]:
    """The command in ``CC``, or else the first of the usual compilers that is installed."""
    commands = (
        [shlex.split(os.environ["CC"])]
        if os.environ.get("CC", "").strip()
        else [["cc"], ["gcc"], ["clang"]]
    )
    for name, *options in commands:
        if path := shutil.which(name):
            return [path, *options]
    raise BuildError("no C compiler was found (install one, or set CC)")


@functools.cache
def _vector_library() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("libmvec.so.1") if platform.machine() == "x86_64" else None
    except OSError:
        return None


def has_vector_form(signature: str) -> bool:
    """Whether glibc has a vector version of a function such as ``v_sin`` or ``vv_powf``."""
    return hasattr(_vector_library(), f"_ZGVdN{8 if signature.endswith('f') else 4}{signature}")


@functools.cache
def _processor() -> str:
    """What ``-march=native`` depends on: a shared home may serve several kinds of machine."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return line
    return platform.node()


def cache_directory() -> Path | None:
    """The cache, unless it cannot be made or someone else could put a library there."""
    try:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        path = Path(os.environ.get("FWDGRAD_CACHE_DIR") or Path(home, "fwdgrad")).absolute()
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = path.stat()
    except (OSError, RuntimeError):
        return None
    private = hasattr(os, "getuid") and status.st_uid == os.getuid() and not status.st_mode & 0o022
    return path if private else None


def load(source: str, options: Sequence[str] = ()) -> ctypes.CDLL:
    """The library built from ``source``, from the cache if it is there and whole."""
    command = compiler()
    installed = os.stat(command[0])
    facts = source, command, installed.st_size, installed.st_mtime_ns, _FLAGS, _TUNING, options
    key = hashlib.sha256(repr((facts, _processor(), platform.libc_ver())).encode()).hexdigest()
    cache = cache_directory()
    if cache is not None:
        with contextlib.suppress(OSError):
            content = (cache / f"{key}.so").read_bytes()
            if content[-_DIGEST_SIZE:] == _digest(key, content[:-_DIGEST_SIZE]):
                return ctypes.CDLL(str(cache / f"{key}.so"))
    try:
        with _workshop(cache) as folder:
            built = Path(folder, f"{key}.so")
            _compile([*command, *_FLAGS, *options], source, built)
            with built.open("r+b") as file:  # loading a truncated library would crash the process
                file.write(_digest(key, file.read()))
            library = ctypes.CDLL(str(built))
            if cache is not None:
                with contextlib.suppress(OSError):
                    built.replace(cache / built.name)
            return library
    except OSError as error:
        raise BuildError(f"the library could not be built or loaded ({error})") from error


def unload(library: ctypes.CDLL) -> None:
    """Give up one use of a library. The system removes it from memory after the last."""
    _ctypes.dlclose(library._handle)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


@contextlib.contextmanager
def _workshop(cache: Path | None) -> Iterator[str]:
    """A private folder to build in: inside the cache if possible, so that the move is atomic."""
    try:
        folder = tempfile.TemporaryDirectory(dir=cache, ignore_cleanup_errors=True)
    except OSError:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with folder as path:
        yield path


def _compile(command: list[str], source: str, target: Path) -> None:
    libraries = ["-lm", *(["-l:libmvec.so.1"] if _vector_library() else [])]
    for tuning in (_TUNING, []):  # not every compiler knows these flags
        arguments = [*command, *tuning, "-x", "c", "-", "-o", str(target), *libraries]
        run = subprocess.run(arguments, input=source.encode(), capture_output=True)
        if run.returncode == 0:
            return
    raise BuildError(f"the C compiler failed ({run.stderr.decode(errors='replace').strip()[:300]})")
