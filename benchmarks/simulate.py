"""Time fwdgrad.jit on plain NumPy simulations beside jax.jit on an expert's JAX versions of them.

    python simulate.py [--file PATH] [--timeout SECONDS] [--scale FACTOR] [names]

Needs jax. Each workload runs in a process of its own, from an empty cache. Results are checked
against JAX's before they are timed; contestants take turns, on inputs that differ by about 5%, as
an optimiser's would. Ratios are JAX's time over fwdgrad's; peak memory is that of both together.
Exits 1 if a target is missed, or if a workload runs uncompiled, is wrong or does not finish.
"""

import argparse
import importlib
import itertools
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from pathlib import Path

import numpy

# Geometric mean and worst case of (JAX's time / fwdgrad's time).
TARGETS = {"steady": (2.0, 0.5), "first call": (1.0, 0.25)}
ROUNDS, ROUND_SECONDS, RACE_SECONDS = 5, 0.1, 4.0
POINTS = 16  # more than jit keeps paths, so that it cannot remember each input's branches


def load(file):
    sys.path.insert(0, str(file.resolve().parent))
    return importlib.import_module(file.stem).WORKLOADS


def with_fwdgrad(task, f):
    import fwdgrad

    derivative = {
        "jvp": lambda x, v: fwdgrad.make_jvp(f)(x)(v)[1],
        "jacobian": lambda x, v: fwdgrad.jacfwd(f)(x),
        "grad": lambda x, v: fwdgrad.grad(f)(x),
        "hvp": lambda x, v: fwdgrad.hvp(f)(x, v),
    }[task]
    return fwdgrad.jit(derivative)


def with_jax(task, f):
    import jax

    derivative = {
        "jvp": lambda x, v: jax.jvp(f, (x,), (v,))[1],
        "jacobian": lambda x, v: jax.jacfwd(f)(x),
        "grad": lambda x, v: jax.grad(f)(x),
        "hvp": lambda x, v: jax.jvp(jax.grad(f), (x,), (v,))[1],
    }[task]
    run = jax.jit(derivative)
    return lambda x, v: run(x, v).block_until_ready()


def points(x):
    rng = numpy.random.default_rng(1)
    factors = [1.0, *rng.uniform(0.92, 1.08, (POINTS - 1, *x.shape))]
    return [(x * factor, rng.normal(size=x.shape)) for factor in factors]


def seconds(run, inputs, at_least=0.0):
    calls, start = 0, time.perf_counter()
    while calls == 0 or time.perf_counter() - start < at_least:
        run(*next(inputs))
        calls += 1
    return (time.perf_counter() - start) / calls


def agree(found, expected):
    size = numpy.max(numpy.abs(expected))
    return found.shape == expected.shape and numpy.allclose(found, expected, 1e-6, 1e-8 * size)


def measure(task, build, scale):
    """Yield findings as they are made, so that a timeout loses only the later ones."""
    import jax

    f, jax_f, x = build(scale)
    inputs = points(x)
    on_device = jax.block_until_ready(jax.device_put(inputs))  # so that JAX pays for no copy
    ours, theirs = with_fwdgrad(task, f), with_jax(task, jax_f)
    contestants = {
        "f": (lambda x, v: f(x), itertools.cycle(inputs)),
        "jax": (theirs, itertools.cycle(on_device)),
        "fwdgrad": (ours, itertools.cycle(inputs)),
    }
    for who in ("f", "jax"):
        yield {f"{who} first call": seconds(*contestants[who])}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        # A call that records returns NumPy's values, so come back to the first input at the end.
        for call, i in enumerate([*range(POINTS), 0]):
            start = time.perf_counter()
            result = ours(*inputs[i])
            if call == 0:
                yield {"fwdgrad first call": time.perf_counter() - start}
            if not agree(result, numpy.asarray(theirs(*on_device[i]))):
                yield {"miss": f"WRONG at input {i}"}
                return
            if said := [str(w.message) for w in caught if "fwdgrad.jit" in str(w.message)]:
                yield {"uncompiled": said[0]}
                if call > 0:
                    break
    rounds, start = {who: [] for who in contestants}, time.perf_counter()
    for _ in range(ROUNDS):
        for who, contestant in contestants.items():
            time.sleep(0.02)  # lets the last contestant's spinning threads go idle
            rounds[who].append(seconds(*contestant, ROUND_SECONDS))
        if time.perf_counter() - start > RACE_SECONDS:
            break
    yield {f"{who} steady": statistics.median(times) for who, times in rounds.items()}


def in_subprocess(name, options):
    command = [
        sys.executable,
        __file__,
        "--child",
        f"--file={options.file}",
        f"--scale={options.scale}",
        name,
    ]
    with tempfile.TemporaryDirectory() as cold_cache:
        env, start = {**os.environ, "FWDGRAD_CACHE_DIR": cold_cache}, time.perf_counter()
        with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, process_group=0) as child:
            timer = threading.Timer(options.timeout, os.killpg, (child.pid, signal.SIGKILL))
            timer.start()  # the whole group, to end its C compiler too
            try:
                found = {
                    key: value for line in child.stdout for key, value in json.loads(line).items()
                }
            finally:
                timer.cancel()
                os.killpg(child.pid, signal.SIGKILL)
            found["megabytes"] = os.wait4(child.pid, 0)[2].ru_maxrss / 1024
    if "fwdgrad steady" not in found:
        late = time.perf_counter() - start >= options.timeout
        found.setdefault("miss", "TIMED OUT" if late else "CRASHED")
    return found


def ratio(found, what):
    return found[f"jax {what}"] / found[f"fwdgrad {what}"] if f"fwdgrad {what}" in found else None


def row(found):
    def cell(value, form, unit=1):
        return format(unit * value, form) if value else "-".rjust(len(format(0, form)))

    def race(what, unit, label):
        ours, theirs = (
            cell(found.get(f"{who} {what}"), "9.3f", unit) for who in ("fwdgrad", "jax")
        )
        return f"{what}: fwdgrad {ours} jax {theirs} {label} {cell(ratio(found, what), '8.3g')}x"

    plain = cell(found.get("f steady", found.get("f first call")), "6.1f", 1e3)
    state = "; ".join(found[key] for key in ("miss", "uncompiled") if key in found) or "compiled"
    races = f"{race('steady', 1e3, 'ms')}  {race('first call', 1, 's')}"
    return f"f {plain} ms  {races}  {found['megabytes']:5.0f} MB  {state}"


def main(options):
    workloads, results = load(options.file), {}
    for name in options.names or workloads:
        task = workloads[name][0]
        results[name] = in_subprocess(name, options)
        print(f"{name:18}{task:9}{row(results[name])}", flush=True)
    missed = sum("miss" in found for found in results.values())
    compiled = sum(not found.keys() & {"miss", "uncompiled"} for found in results.values())
    met, verdicts = compiled == len(results), []
    for what, (mean_target, worst_target) in TARGETS.items():
        if by_name := {name: r for name, found in results.items() if (r := ratio(found, what))}:
            mean, worst = statistics.geometric_mean(by_name.values()), min(by_name, key=by_name.get)
            met &= mean >= mean_target and by_name[worst] >= worst_target
            verdicts.append(
                f"{what}: mean of {len(by_name)} {mean:.3g}x (target {mean_target}), "
                f"worst {worst} {by_name[worst]:.3g}x (target {worst_target})"
            )
    print(
        "; ".join(
            [*verdicts, f"{compiled} of {len(results)} compiled, {missed} wrong or unfinished"]
        )
    )
    return 0 if met else 1


def as_child(options):
    try:
        for finding in measure(*load(options.file)[options.names[0]], options.scale):
            print(json.dumps(finding), flush=True)
    except MemoryError:
        print(json.dumps({"miss": "OUT OF MEMORY"}), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--file", type=Path, default=Path(__file__).with_name("simulations.py"))
    parser.add_argument("--timeout", type=float, default=120.0, help="seconds for each workload")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the loop lengths")
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    sys.exit(as_child(options) if options.child else main(options))
