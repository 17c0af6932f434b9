"""Finds a C compiler, and runs it with those of our flags that it accepts."""

from __future__ import annotations

import contextlib
import importlib.util
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path

Command = tuple[str, ...]

# Never -ffast-math, which breaks NaN and infinity; and no fused multiply-add, which NumPy lacks.
REQUIRED = ["-shared", "-fwrapv", "-ffp-contract=off"]
# These are for speed, or are needed on some systems and unknown on others.
OPTIONAL = [
    "-O1",
    "-w",
    "-fPIC",
    "-pipe",
    "-pthread",
    "-march=native",
    "-fopenmp-simd",
    "-ftree-vectorize",
    "-fno-math-errno",
    "-fno-trapping-math",
    "--param=vect-epilogues-nomask=0",  # gcc would vectorise each loop twice, which takes long
    "-lm",
]
SUFFIX = ".dll" if sys.platform == "win32" else ".so"
# It uses the widest vectors, which an old assembler may not know although its compiler does.
_PROBE = "typedef double v __attribute__((vector_size(64)));\nvoid probe(v *x) { *x *= *x; }\n"
_ADVICE = "install gcc or clang, or fwdgrad's extra 'compiler' (pip install ziglang)"

_is_accepted: dict[tuple[Command, str], bool] = {}  # the flags that have been tried on their own
_waiting: dict[tuple[int, Command], Compilation] = {}  # by thread and command line


class BuildError(Exception):
    """There is no compiler, or it failed."""


def installed() -> list[Command]:
    """The command in ``CC``, or else the system's compilers and then that of the extra."""
    if chosen := os.environ.get("CC", "").strip():
        commands = [split_command(chosen)]
    else:
        commands = [["cc"], ["gcc"], ["clang"]]
        if (package := importlib.util.find_spec("ziglang")) and package.origin:
            commands.append([str(Path(package.origin).with_name("zig")), "cc"])
    found = [(path, *options) for name, *options in commands if (path := _which(name))]
    if not found:
        cause = f"CC is {chosen!r}, which was not found" if chosen else "no C compiler was found"
        raise BuildError(f"{cause}; {'unset it, and ' * bool(chosen)}{_ADVICE}")
    return found


def _which(name: str) -> str | None:
    return shutil.which(name) or shutil.which(name + ".exe")  # Python 3.11 adds none to a full path


def split_command(text: str) -> list[str]:
    if os.path.isfile(text):  # a path with spaces, such as C:\Program Files\...
        return [text]
    words = shlex.shlex(text, posix=True)
    words.whitespace_split, words.commenters = True, ""
    if sys.platform == "win32":  # where a backslash separates folders
        words.escape, words.quotes = "", '"'
    try:
        return list(words)
    except ValueError as error:
        raise BuildError(f"CC is {text!r}, which is not a command ({error})") from None


class Compilation:
    """A running compiler, which waits for its source."""

    def __init__(self, command_line: Command) -> None:
        self._folder = tempfile.mkdtemp()  # a TemporaryDirectory would be removed by a fork's child
        self._target = Path(self._folder, "library" + SUFFIX)
        try:
            self.process = subprocess.Popen(
                [*command_line, "-o", str(self._target)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=os.environ | {"ZIG_LOCAL_CACHE_DIR": self._folder},  # or zig keeps a copy
            )
        except OSError:
            os.rmdir(self._folder)
            raise

    def finish(self, source: str) -> bytes:
        """The content of the library."""
        with contextlib.ExitStack() as stack:
            stack.callback(shutil.rmtree, self._folder, ignore_errors=True)
            stack.enter_context(self.process)
            errors = self.process.communicate(source.encode())[1].decode(errors="replace")
            if self.process.returncode or not self._target.exists():
                raise BuildError(f"the C compiler failed ({errors.strip()[:300]}); {_ADVICE}")
            return self._target.read_bytes()

    def accepts(self, source: str) -> bool:
        try:
            return bool(self.finish(source))
        except BuildError:
            return False


def _command_line(command: Command, flags: Sequence[str]) -> Command:
    usable = [flag for flag in flags if _is_accepted.get((command, flag), True)]
    return (*command, *REQUIRED, "-x", "c", "-", *usable)


def compile_library(command: Command, source: str, options: Sequence[str] = ()) -> bytes:
    """Most compilers take all the flags, so they are tried one by one only after a failure."""

    def works(*flags: str) -> bool:
        return Compilation(_command_line(command, flags)).accepts(_PROBE)

    flags = [*OPTIONAL, *options]
    line = _command_line(command, flags)
    early = _waiting.pop((threading.get_ident(), line), None)
    try:
        return (early or Compilation(line)).finish(source)
    except BuildError:
        if not works():
            raise
    for flag in flags:
        if (command, flag) not in _is_accepted:
            _is_accepted[command, flag] = works(flag)
    return Compilation(_command_line(command, flags)).finish(source)


@contextlib.contextmanager
def started_early(command: Command) -> Iterator[None]:
    """For a library that this block will compile: clang takes as long to start as to do the work."""
    line = _command_line(command, OPTIONAL)
    key = threading.get_ident(), line
    if key not in _waiting:
        with contextlib.suppress(OSError):  # reported when the compiler is needed
            _waiting[key] = Compilation(line)
    try:
        yield
    finally:
        if unused := _waiting.pop(key, None):
            unused.accepts("#error")


def _release_waiting() -> None:
    """While a child of fork holds a compiler's input open, that never sees the source end."""
    while _waiting:
        process = _waiting.popitem()[1].process
        for pipe in filter(None, [process.stdin, process.stderr]):
            pipe.close()
        process.poll()  # finds that it is not ours to wait for


if sys.platform != "win32":
    os.register_at_fork(after_in_child=_release_waiting)
