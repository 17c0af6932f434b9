"""The cache on disk and the compiler may fail in any way; the answer stays right."""

import ctypes
import importlib.util
import os
import shlex
import subprocess
import sys

import numpy as np
import pytest
from backends import needs_compiler, using

from fwdgrad import jit
from fwdgrad.jit import build, compilers

pytestmark = needs_compiler

SCRIPT = """
import numpy as np, fwdgrad
x = np.linspace(0, 1, 50)
for f, slope in [(np.sin, np.cos), (np.exp, np.exp)]:
    compiled = fwdgrad.jit(fwdgrad.deriv(f))
    compiled(x)
    np.testing.assert_allclose(compiled(2 * x), slope(2 * x))
"""


def start(cache, **environment):
    environment = os.environ | {"FWDGRAD_CACHE_DIR": str(cache)} | environment
    command = [sys.executable, "-W", "always", "-c", SCRIPT]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


def warnings_of(process):
    errors = process.communicate(timeout=120)[1]
    assert process.returncode == 0, errors
    return errors.count("Warning")


def stamps(cache):
    return {path.name: (path.stat().st_ino, path.stat().st_mtime_ns) for path in cache.iterdir()}


def test_a_second_process_builds_nothing(tmp_path):
    cache = tmp_path / "new"
    assert warnings_of(start(cache)) == 0
    built = stamps(cache)
    assert built
    assert cache.stat().st_mode & 0o077 == 0
    assert warnings_of(start(cache)) == 0
    assert stamps(cache) == built


def test_damaged_entries_are_rebuilt(tmp_path):
    warnings_of(start(tmp_path))
    truncated, *swapped = sorted(tmp_path.iterdir())
    size = truncated.stat().st_size
    contents = [path.read_bytes() for path in swapped]
    truncated.write_bytes(truncated.read_bytes()[: size // 2])
    for path, content in zip(swapped, reversed(contents)):
        path.write_bytes(content)
    assert warnings_of(start(tmp_path)) == 0
    assert truncated.stat().st_size == size


def test_two_processes_build_at_once(tmp_path):
    assert [warnings_of(process) for process in [start(tmp_path), start(tmp_path)]] == [0, 0]
    assert {path.suffix for path in tmp_path.iterdir()} == {".so"}


def test_a_cache_that_cannot_be_made_is_done_without(tmp_path):
    (tmp_path / "file").touch()
    assert warnings_of(start(tmp_path / "file" / "cache")) == 0


def test_a_cache_that_others_can_write_to_is_not_used(tmp_path):
    tmp_path.chmod(0o777)
    assert warnings_of(start(tmp_path)) == 0
    assert not stamps(tmp_path)


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "true"])
def test_without_a_working_compiler_there_is_one_warning(tmp_path, compiler):
    assert warnings_of(start(tmp_path, CC=compiler)) == 1


ANSWER = build.EXPORT + "EXPORT int answer(void) { return 42; }"


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o700)
    return path


@pytest.fixture
def real_compiler(tmp_path, monkeypatch):
    """A line of shell that runs it. The cache is empty."""
    monkeypatch.setenv("FWDGRAD_CACHE_DIR", str(tmp_path / "cache"))
    path = shlex.quote(os.environ["PATH"])
    return f'PATH={path} exec {shlex.join(compilers.installed()[0])} "$@"'


@pytest.mark.parametrize("refused", ["-march=native", "-pipe", "nothing"])
def test_a_refused_flag_drops_no_other(tmp_path, monkeypatch, real_compiler, refused):
    log = tmp_path / "log"
    lines = f'echo "$@" >> {log}; case " $* " in *" {refused} "*) exit 1;; esac; {real_compiler}'
    monkeypatch.setenv("CC", str(script(tmp_path / "fussy compiler", lines)))
    assert build.load(ANSWER).answer() == 42
    runs = log.read_text().splitlines()
    assert set(runs[-1].split()) & set(compilers.OPTIONAL) == set(compilers.OPTIONAL) - {refused}
    assert (len(runs) == 1) == (refused == "nothing")
    build.load(ANSWER + "/* another */")
    assert len(log.read_text().splitlines()) == len(runs) + 1


def test_a_cache_that_cannot_hold_executables_still_serves(tmp_path, monkeypatch, real_compiler):
    def load_unless_in_cache(path, load=ctypes.CDLL):
        if path.startswith(str(tmp_path)):
            raise OSError("failed to map segment from shared object")
        return load(path)

    monkeypatch.setattr(ctypes, "CDLL", load_unless_in_cache)
    assert build.load(ANSWER).answer() == 42
    built = stamps(tmp_path / "cache")
    assert build.load(ANSWER).answer() == 42
    assert stamps(tmp_path / "cache") == built != {}


@pytest.mark.parametrize(
    ("platform", "text", "words"),
    [
        ("win32", r"C:\tools\gcc.exe -m64", [r"C:\tools\gcc.exe", "-m64"]),
        ("win32", r'"C:\Program Files\zig.exe" cc', [r"C:\Program Files\zig.exe", "cc"]),
        ("win32", r"\\host\O'Neil\c#\cc", [r"\\host\O'Neil\c#\cc"]),
        ("linux", r"/my\ tools/cc '-DA=b c'", ["/my tools/cc", "-DA=b c"]),
    ],
)
def test_cc_is_split_as_on_its_system(monkeypatch, platform, text, words):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", platform)
        found = compilers.split_command(text)
    assert found == words


def test_the_extra_serves_when_no_other_compiler_works(tmp_path, monkeypatch, real_compiler):
    (package := tmp_path / "ziglang").mkdir()
    (package / "__init__.py").touch()
    zig = script(package / "zig.exe", f"shift; {real_compiler}")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CC", raising=False)
    assert compilers.installed() == [(str(zig), "cc")]
    stub = script(tmp_path / "cc", "exit 1")
    assert compilers.installed() == [(str(stub),), (str(zig), "cc")]
    assert build.load(ANSWER).answer() == 42


def test_the_lack_of_a_compiler_is_reported_with_the_extra(tmp_path, monkeypatch):
    with using("c"):
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CC", raising=False)
        monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
        with pytest.warns(RuntimeWarning, match="no C compiler was found.*pip install ziglang"):
            assert jit(lambda x: x + 1)(1.0) == 2
        monkeypatch.undo()


FORKING = """
import os, fwdgrad
fwdgrad.jit(lambda x: x + 1)(1.0)  # the cache is cold, so the next compiler starts early
read, write = os.pipe()

def f(x):
    if not os.fork():
        os.close(write)
        os.read(read, 1)  # until the parent has ended
        os._exit(0)
    return 2 * x

compiled = fwdgrad.jit(f)
assert [compiled(1.0), compiled(2.0)] == [2, 4]
"""


def test_a_fork_while_recording_does_not_hold_up_the_compiler(tmp_path):
    environment = os.environ | {"FWDGRAD_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", FORKING], env=environment, check=True, timeout=60)
    assert len(stamps(tmp_path)) == 3


def test_a_compiler_that_was_started_in_vain_leaves_nothing(tmp_path, monkeypatch, real_compiler):
    build.load(ANSWER)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    while_recording = []

    def f(x):
        while_recording.extend(os.listdir(temporary))
        return x.reshape(7)

    with pytest.raises(ValueError, match="reshape"):
        jit(f)(np.ones(3))
    assert while_recording
    assert not os.listdir(temporary)
