"""The cache on disk and the compiler may fail in any way; the answer stays right."""

import os
import subprocess
import sys

import pytest
from backends import needs_compiler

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
