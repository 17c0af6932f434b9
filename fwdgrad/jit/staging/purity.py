"""Which of the functions that we do not follow a region may call: those that change nothing.

One that draws a random number or prints would do so only while it is recorded.
"""

from __future__ import annotations

import re

from ...names import dotted_name, full_name

_BUILTINS = """abs all any ascii bin bool bytes callable chr complex dict divmod enumerate filter float
    format frozenset getattr hasattr hash hex int isinstance issubclass iter len list map max min next
    object ord pow range repr reversed round set slice sorted str sum super tuple type zip"""
_READING_METHODS = """get keys values items copy index count __len__ __getitem__ __contains__ __iter__
    __new__ __init__ __getattribute__ __eq__ __ne__ __hash__ fromkeys"""
_PURE = [
    rf"builtins\.({'|'.join(_BUILTINS.split())}|\w*(Error|Exception|Warning|Iteration))$",
    r"builtins\.(str|bytes|tuple|frozenset|int|float|complex|range|slice|\w*(Error|Exception))\.",
    rf"(builtins|collections)\.\w+\.({'|'.join(_READING_METHODS.split())})$",
    r"(math|cmath|itertools|fractions|numbers|typing|abc|_abc|enum|types|fwdgrad)\.",
    r"collections\.(deque|OrderedDict|defaultdict)$|functools\.partial$|_functools\.reduce$",
    r"_?operator\.(?!_*i[a-mo-z]|_*setitem|_*delitem)",
    r"numpy\.(?!random|testing|.*(save|load|fromfile|tofile|dump|genfromtxt|memmap|seterr|set_|setflags|resize|nditer))",
    r"scipy\.(special|linalg|fft|signal|ndimage|interpolate|spatial|sparse|constants)\.",
    r"scipy\.stats\..*\.(log)?(pdf|pmf|cdf|sf|ppf|isf)$",
]
_PATTERN = re.compile("|".join(_PURE))


def is_pure(f: object) -> bool:
    """But for the arrays that it may write into, which the caller has to watch."""
    name = dotted_name(f)
    is_decorated = name.startswith("scipy._lib.")
    return _PATTERN.match(full_name(f) if is_decorated else name) is not None
