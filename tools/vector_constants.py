"""Derives the constants and polynomials of fwdgrad/jit/vector_math.c.

python tools/vector_constants.py    writes fwdgrad/jit/vector_constants.h
"""

import textwrap
from collections.abc import Callable, Iterator
from pathlib import Path

import mpmath
import numpy as np
from mpmath import mp, mpf

TARGET = Path(__file__).parents[1] / "fwdgrad" / "jit" / "vector_constants.h"
ROOT = mpmath.sqrt

# Each series is of x, or of z = x * x. It has an interval, and a length for double and for float.
Series = tuple[str, Callable[[mpf], mpf], tuple[float, float], tuple[int, int]]
SERIES: dict[str, Series] = {
    "exp": ("(exp x - 1 - x) / x^2", lambda x: (mp.expm1(x) - x) / x**2, (-0.35, 0.351), (11, 5)),
    "log": (
        "(2 atanh x - 2 x) / x^3",
        lambda z: 2 * (mp.atanh(ROOT(z)) / ROOT(z) - 1) / z,
        (0, 0.0295),
        (7, 3),
    ),
    "long_log": (
        "(2 atanh x - 2 x - 2 x^3 / 3) / x^5",
        lambda z: 2 * (mp.atanh(ROOT(z)) / ROOT(z) - 1 - z / 3) / z**2,
        (0, 0.0295),
        (8, 3),
    ),
    "sin": ("(sin x - x) / x^3", lambda z: (mp.sinc(ROOT(z)) - 1) / z, (0, 0.62), (6, 3)),
    "cos": (
        "(cos x - 1 + x^2 / 2) / x^4",
        lambda z: (mp.cos(ROOT(z)) - 1 + z / 2) / z**2,
        (0, 0.62),
        (6, 3),
    ),
    "atan": (
        "(atan x - x) / x^3",
        lambda z: (mp.atan(ROOT(z)) / ROOT(z) - 1) / z,
        (0, 0.172),
        (11, 5),
    ),
    "asin": (
        "(asin x - x) / x^3",
        lambda z: (mp.asin(ROOT(z)) / ROOT(z) - 1) / z,
        (0, 0.25),
        (13, 5),
    ),
    "cbrt": ("cbrt(1 + x), roughly", lambda x: mp.cbrt(1 + x), (-0.3, 0.42), (7, 4)),
}


def pieces(value: mpf, bits: int, count: int) -> list[mpf]:
    """Numbers that add up to ``value``. All but the last are short, so their multiples are exact."""
    found = []
    for _ in range(count - 1):
        unit = mpf(2) ** (mp.frexp(value)[1] - bits)
        found.append(mp.floor(value / unit) * unit)
        value -= found[-1]
    return [*found, value]


def definitions(dtype: type[np.floating]) -> Iterator[str]:
    def literal(value: mpf) -> str:
        return str(dtype(float(value))) + "f" * is_single

    info, is_single = np.finfo(dtype), dtype is np.float32
    turn_bits, turn_pieces = (
        (13, 5) if is_single else (23, 4)
    )  # for up to 2^turn_bits quarter turns
    constants = {
        "SMALLEST": info.smallest_normal,
        "LARGEST": info.max,
        "EPSILON": info.eps,
        "LARGEST_EXPONENT": mp.floor((info.maxexp - 3) * mp.ln2),
        "LARGEST_ANGLE": 1.5 * 2**turn_bits,
        "ROOT_HALF": ROOT(0.5),
        "CUBE_ROOT_2": mp.cbrt(2),
        "TAN_EIGHTH_PI": mp.tan(mp.pi / 8),
        "HALF_PI": mp.pi / 2,
        "LN2": mp.ln2,
        "LOG10_E": 1 / mp.ln10,
        "LOG2_E": 1 / mp.ln2,
    }
    for name, value in {"LN2": mp.ln2, "LOG10_2": mp.log10(2)}.items():
        high, low = pieces(+value, info.nmant - info.nexp, 2)
        constants |= {f"{name}_HIGH": high, f"{name}_LOW": low}
    yield f"#define FRACTION_BITS {info.nmant}"
    yield f"#define BIAS {info.maxexp - 1}"
    yield from (f"#define {name} {literal(value)}" for name, value in constants.items())
    quarter_turn = pieces(mp.pi / 2, info.nmant + 1 - turn_bits, turn_pieces)
    yield macro("MINUS_QUARTER_TURNS(x, k)", " - k * ".join(["x", *map(literal, quarter_turn)]))
    for name, (meaning, function, interval, lengths) in SERIES.items():
        terms = [literal(c) for c in fitted(function, interval, lengths[is_single])]
        # In pairs, which halves the chain of operations that wait for each other.
        pairs = [" + t * ".join(terms[i : i + 2]) for i in range(0, len(terms), 2)]
        yield f"/* {meaning}, with t = {'x^2' if interval[0] == 0 else 'x'} */"
        yield macro(f"{name.upper()}_SERIES(t)", " + t * t * (".join(pairs) + ")" * len(pairs[1:]))


def fitted(function: Callable[[mpf], mpf], interval: tuple[float, float], count: int) -> list[mpf]:
    """The polynomial through Chebyshev's points, which is nearly the best. Lowest power first."""
    middle, radius = (mpf(interval[1]) + interval[0]) / 2, (mpf(interval[1]) - interval[0]) / 2
    points = [middle + radius * mp.cospi(mpf(2 * i + 1) / (2 * count)) for i in range(count)]
    powers = mp.matrix([[x**n for n in range(count)] for x in points])
    return list(mp.lu_solve(powers, [function(x) for x in points]))


def macro(head: str, body: str) -> str:
    lines = textwrap.wrap(f"#define {head} ({body})", 98, break_on_hyphens=False)
    return " \\\n  ".join(lines)


def header() -> str:
    with mp.workdps(80):
        lines = ["#ifdef SINGLE", *definitions(np.float32), "#else", *definitions(np.float64)]
    return "\n".join(["/* Written by tools/vector_constants.py. */", *lines, "#endif", ""])


if __name__ == "__main__":
    TARGET.write_text(header())
