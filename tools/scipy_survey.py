"""Compares SciPy's public functions with finite differences: python tools/scipy_survey.py [name ...]

A name is a part, such as ``signal``, or a function, such as ``signal.butter``. With none, it surveys
everything and saves the verdicts, from which `support_table` makes the manual's page. It exits with 1
if any function is wrong or crashes.
"""

import contextlib
import copy
import importlib
import io
import json
import sys
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import scipy
from scipy_samples import LEFT_OUT, calls_of

import fwdgrad

PARTS = """special stats linalg optimize integrate interpolate spatial spatial.distance
    spatial.transform fft signal signal.windows ndimage sparse sparse.linalg""".split()
SAVED = Path(__file__).with_suffix(".json")
RIGHT, PARTLY, REFUSED = "right", "right in some arguments", "refused"
WRONG, CRASHED, NOT_TRIED = "wrong", "crashed", "not tried"
STEPS = 1e-6, 1e-4, 1e-2  # the long ones are for solvers, whose values are not exact
TOLERANCE = 1e-4


def numbers_in(result):
    """The arrays and scalars of a result, which may be traced, in floating point."""
    if scipy.sparse.issparse(result):
        result = result.toarray()
    elif isinstance(result, dict):
        result = list(result.values())
    elif hasattr(result, "statistic"):
        result = [result.statistic, getattr(result, "pvalue", None)]
    if isinstance(result, tuple | list):
        return [x for part in result for x in numbers_in(part)]
    is_number = isinstance(result, float | complex | np.ndarray | np.generic)
    return [result * 1.0] if is_number and np.asarray(result).dtype.kind in "biufc" else []


def as_function(func, call, moving):
    """The call, as a function of its inputs at the positions ``moving``."""

    def f(values):
        inputs = copy.deepcopy(call.inputs)
        for position, x in zip(moving, values):
            inputs[position] = x.copy()
        return numbers_in(call.run(func, inputs))

    return f


def joined(arrays):
    return np.concatenate([np.zeros(0), *map(np.ravel, arrays)])


def direction(x, rng):
    """It keeps the zeros of ``x`` and its symmetry, on which a function may insist."""
    factor = rng.uniform(0.3, 1, x.shape) * rng.choice([-1, 1], x.shape)
    if x.ndim == 2 and np.array_equal(x, x.T):
        factor = (factor + factor.T) / 2
    return (x * factor)[()]


def agree(got, want, floor, tolerance=TOLERANCE):
    size = np.abs(want) + 0.01 * np.max(np.abs(want), initial=0) + floor
    return got.shape == want.shape and bool(np.all(np.abs(got - want) <= tolerance * size))


def verdict_in(func, call, moving):
    """The verdict and its reason, where only the inputs at the positions ``moving`` vary."""
    f, rng = as_function(func, call, moving), np.random.default_rng(0)
    xs = [call.inputs[position] for position in moving]
    vs = [direction(x, rng) for x in xs]

    def at(step):
        return joined(f([x + step * v for x, v in zip(xs, vs)]))

    def difference(step):
        return (at(step) - at(-step)) / (2 * step)

    try:
        value, differences = at(0), [difference(STEPS[0])]
        is_random = not agree(at(0), value, 0, 1e-11)
        if is_random or not (value.size and np.isfinite(differences).all()):
            return NOT_TRIED, ""
    except Exception:  # SciPy itself does not take these arguments
        return NOT_TRIED, ""
    try:
        traced_value, tangent = map(joined, fwdgrad.make_jvp(f)(xs)(vs))
    except fwdgrad.DifferentiationError as error:
        return REFUSED, " ".join(str(error).split())
    except Exception as error:
        return CRASHED, " ".join(f"{type(error).__name__}: {error}".split())
    floor = 1e-4 * np.max(np.abs(value))
    if not agree(traced_value, value, floor, 1e-6):
        return WRONG, f"the value is {traced_value[:4]}, not {value[:4]}"
    if agree(tangent, differences[0], floor):
        return RIGHT, ""
    for step in STEPS[1:]:
        with contextlib.suppress(Exception):
            differences.append(difference(step))
    if any(agree(tangent, x, floor, 10 * TOLERANCE) for x in differences):
        return RIGHT, ""
    for rough, fine in zip(differences[1:], differences):
        if agree(rough, fine, floor, 10 * TOLERANCE):
            worst = np.argmax(np.abs(tangent - fine))
            return WRONG, f"entry {worst} has the tangent {tangent[worst]}, not {fine[worst]}"
    return NOT_TRIED, ""  # the differences contradict each other


def verdict_of(part, name):
    """By the first sample call that SciPy accepts."""
    func = getattr(importlib.import_module(f"scipy.{part}"), name)
    for call in calls_of(part, name, func):
        positions = range(len(call.inputs))
        verdict, reason = verdict_in(func, call, positions)
        if verdict == REFUSED and len(positions) > 1:
            singly = dict(verdict_in(func, call, [position]) for position in positions)
            for bad in singly.keys() & {WRONG, CRASHED}:
                return bad, singly[bad]
            return PARTLY if RIGHT in singly else REFUSED, reason
        if verdict != NOT_TRIED:
            return verdict, reason
    return NOT_TRIED, ""


def public_names(part):
    module = importlib.import_module(f"scipy.{part}")
    found = {name: getattr(module, name) for name in sorted(set(module.__all__))}
    return [
        name
        for name, x in found.items()
        if callable(x) and not (isinstance(x, type) and issubclass(x, BaseException))
    ]


def survey(wanted):
    """Yields the name, verdict and reason of each function in ``wanted``."""
    for entry in wanted:
        part, _, name = (entry, "", "") if entry in PARTS else entry.rpartition(".")
        for name in [name] if name else public_names(part):  # noqa: B020
            with (
                warnings.catch_warnings(action="ignore"),
                contextlib.redirect_stdout(io.StringIO()),
            ):
                found = (NOT_TRIED, "") if name in LEFT_OUT else verdict_of(part, name)
            yield f"{part}.{name}", *found


def main(wanted):
    verdicts = {}
    for name, verdict, reason in survey(wanted or PARTS):
        verdicts[name] = verdict
        if verdict in (WRONG, CRASHED) or (wanted and verdict != RIGHT):
            print(f"{verdict}: {name}  {reason}", flush=True)
    print(", ".join(f"{count} {verdict}" for verdict, count in Counter(verdicts.values()).items()))
    if not wanted:
        saved = {"scipy": scipy.__version__, "verdicts": verdicts}
        SAVED.write_text(json.dumps(saved, indent=0) + "\n")
    return int(any(verdict in (WRONG, CRASHED) for verdict in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
