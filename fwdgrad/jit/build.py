"""Builds libraries from C, keeps them in a cache on disk, and loads them."""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import functools
import hashlib
import os
import platform
import sys
import tempfile
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path

from . import compilers
from .compilers import BuildError

# Every source starts with this, to mark the names that Python looks up.
EXPORT = """\
#ifdef _WIN32
#define EXPORT __declspec(dllexport)
#else
#define EXPORT
#endif
"""
_DIGEST_SIZE = hashlib.sha256().digest_size

_is_cache_cold = False  # whether the latest library had to be compiled


def source_of(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text()


_c_library = functools.cache(platform.libc_ver)  # without glibc, it searches Python's executable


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
    if sys.platform == "win32":  # which has no such modes, and keeps a user's folders private
        return path
    return path if status.st_uid == os.getuid() and not status.st_mode & 0o022 else None


def load(source: str, options: Sequence[str] = ()) -> ctypes.CDLL:
    """The library built from ``source``, by the first compiler that can.

    One may be there and not work: on macOS, ``cc`` exists before Apple's tools are installed.
    """
    failures = []
    for command in compilers.installed():
        try:
            return _load_with(command, source, options)
        except BuildError as error:
            failures.append(str(error))
        except OSError as error:
            failures.append(f"the library could not be built or loaded ({error})")
    raise BuildError(failures[0])


def expecting_a_library() -> contextlib.AbstractContextManager[None]:
    """Starts the compiler while a function is being recorded, unless the cache has been serving."""
    with contextlib.suppress(BuildError):
        if _is_cache_cold:
            return compilers.started_early(compilers.installed()[0])
    return contextlib.nullcontext()


def _load_with(command: compilers.Command, source: str, options: Sequence[str]) -> ctypes.CDLL:
    global _is_cache_cold
    program = os.stat(command[0])
    flags = compilers.REQUIRED, compilers.OPTIONAL, options
    facts = source, command, program.st_size, program.st_mtime_ns, flags
    key = hashlib.sha256(repr((facts, _processor(), _c_library())).encode()).hexdigest()
    name, cache = key + compilers.SUFFIX, cache_directory()
    if cache is not None:
        with contextlib.suppress(OSError):
            content = (cache / name).read_bytes()
            if content[-_DIGEST_SIZE:] == _digest(key, content[:-_DIGEST_SIZE]):
                _is_cache_cold = False
                return _open(cache / name)
    content = compilers.compile_library(command, source, options)
    _is_cache_cold = True
    with _workshop(cache) as folder:
        built = Path(folder, name)
        built.write_bytes(content + _digest(key, content))  # a truncated library would crash us
        if cache is not None:
            with contextlib.suppress(OSError):
                built = built.replace(cache / name)
        return _open(built)


def _open(path: Path) -> ctypes.CDLL:
    """A file system may forbid running code (``noexec``). Then a copy is loaded from another."""
    try:
        return ctypes.CDLL(str(path))
    except OSError:
        for place in (None, os.environ.get("XDG_RUNTIME_DIR"), os.path.expanduser("~")):
            with contextlib.suppress(OSError), _workshop(place) as folder:
                copy = Path(folder, path.name)
                copy.write_bytes(path.read_bytes())
                return ctypes.CDLL(str(copy))
        raise


def unload(library: ctypes.CDLL) -> None:
    """Give up one use of a library. The system removes it from memory after the last."""
    if sys.platform == "win32":
        _ctypes.FreeLibrary(library._handle)
    else:
        _ctypes.dlclose(library._handle)


def _digest(key: str, content: bytes) -> bytes:
    return hashlib.sha256(key.encode() + content).digest()


@contextlib.contextmanager
def _workshop(place: Path | str | None) -> Iterator[str]:
    """A private folder, in ``place`` if possible. From one in the cache, a move there is atomic."""
    try:
        folder = tempfile.TemporaryDirectory(dir=place, ignore_cleanup_errors=True)
    except OSError:
        folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
    with folder as path:
        yield path
