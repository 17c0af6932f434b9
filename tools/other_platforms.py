"""Builds what jit generates for other systems, and runs it where that is possible from Linux.

    python tools/other_platforms.py [aarch64] [musl] [windows] [macos]

aarch64 needs Debian's gcc-aarch64-linux-gnu and qemu-user, and musl needs musl-tools. The others are
only compiled and linked, with the extra's compiler. To run a sample needs no Python for the target:
other_platforms.c repeats a call that was made here, and the arrays that it leaves are compared.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import numpy as np

from fwdgrad import deriv, jacfwd, jit
from fwdgrad.jit import compilers, native, vector_math
from fwdgrad.jit.elementwise import LIBRARY

ZIG = (sys.executable, "-m", "ziglang", "cc", "-target")
# For each platform, its compilers with the commands that run their programs.
PLATFORMS = {
    "aarch64": {("aarch64-linux-gnu-gcc",): ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]},
    "musl": {("musl-gcc",): []},
    "windows": {(*ZIG, "x86_64-windows-gnu"): None},
    "macos": {(*ZIG, "aarch64-macos"): None},
}


def elementary(x):
    ufuncs = [getattr(np, name) for name in LIBRARY]
    return [ufunc(*[x, x[::-1]][: ufunc.nin]) for ufunc in ufuncs]


def pendulum(p):
    angle, speed = 1.0, 0.0
    for _ in range(1000):
        speed -= 0.01 * (p[0] * np.sin(angle) + (p[1] * speed if speed > 0 else 0.0))
        angle += 0.01 * speed
    return angle


def small_matrices(p):
    x = np.ones(2) * p[0]
    for _ in range(100):
        x = np.linalg.solve(np.array([[2 + p[0], x[0]], [p[1], 3.0]]), x + 1)
    return x


RNG = np.random.default_rng(0)
WIDE = np.concatenate([RNG.normal(size=999), 10 ** RNG.uniform(-44, 38, 999), [0, np.inf, np.nan]])
SAMPLES = {
    "functions of doubles": (elementary, WIDE),
    "functions of floats": (elementary, WIDE.astype(np.float32)),
    "threads": (deriv(lambda x: np.sum(np.sin(np.roll(x, 1)) ** 2 * x)), RNG.random(200_000)),
    "a loop with a branch": (jacfwd(pendulum), np.array([1.0, 0.3])),
    "small matrices": (jacfwd(small_matrices), np.array([1.0, 0.3])),
    "complex numbers": (lambda x: np.sin(x * (1 + 2j)) / np.exp(x * 1j), RNG.random(50)),
}


class Launch(NamedTuple):
    """One call of the runtime's ``launch``."""

    code: native.Code
    table: list[int]  # with one more than a kernel's number in place of its address
    before: list[np.ndarray]
    after: list[np.ndarray]


def launch_of(f, x) -> Launch:
    launches, original = [], native.Native._launches

    def watched(self, steps, code, launch):
        def watched_launch(table, slots, server):
            numbers = {address: n + 1 for n, address in enumerate(self._functions)}
            before = [np.array(slot) for slot in slots]
            failure = launch(table, slots, server)
            words = [numbers.get(word, word) for word in table]
            launches.append(Launch(code, words, before, [np.array(slot) for slot in slots]))
            return failure

        return original(self, steps, code, watched_launch)

    with mock.patch.object(native.Native, "_launches", watched), np.errstate(all="ignore"):
        compiled = jit(f)
        compiled(x)
        assert_close(compiled(x), f(x))
    return launches[-1]


def assert_close(found, expected):
    info = np.finfo(np.asarray(expected).dtype)
    tolerance = 8 * info.eps if info.bits == 32 else 1e-13
    np.testing.assert_allclose(found, expected, tolerance, info.smallest_subnormal)


def check(command, runner, launch: Launch, folder: Path) -> None:
    functions = launch.code.vector_functions
    libraries = {
        "runtime": (native.runtime_source(), []),
        "program": (launch.code.text, []),
        "vectors": (vector_math.source(functions), vector_math.OPTIONS),
    }
    for name, (source, options) in libraries.items():
        (folder / name).write_bytes(compilers.compile_library(command, source, options))
    if runner is None:
        return
    layout = [f"-DITEMS={native._ITEMS}", f"-DDATA={native._DATA}"]
    source = Path(__file__).with_suffix(".c")
    subprocess.run([*command, *layout, source, "-o", folder / "main", "-ldl"], check=True)
    head = [
        len(launch.table),
        *launch.table,
        len(launch.before),
        *[x.nbytes for x in launch.before],
    ]
    given = b"".join(x.tobytes() for x in [np.array(head), *launch.before])
    names = [name for f in functions for name in (f.pointer, f.symbol)]
    output = subprocess.check_output([*runner, folder / "main", *names], input=given, cwd=folder)
    for expected in launch.after[1:]:  # the first is scratch memory
        found, output = output[: expected.nbytes], output[expected.nbytes :]
        if expected.dtype.kind in "fc":
            assert_close(np.frombuffer(found, expected.dtype), expected.ravel())


def main(platforms: list[str]) -> None:
    launches = {name: launch_of(*sample) for name, sample in SAMPLES.items()}
    for platform in platforms:
        for command, runner in PLATFORMS[platform].items():
            for name, launch in launches.items():
                with tempfile.TemporaryDirectory() as folder:
                    check(command, runner, launch, Path(folder))
                print(f"{platform}: {name}: {'built' if runner is None else 'ran and agreed'}")


if __name__ == "__main__":
    main(sys.argv[1:] or list(PLATFORMS))
