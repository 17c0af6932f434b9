"""What rewritten code calls in the place of the functions of Python, NumPy and CuPy.

`numpy_calls` has the general rule for NumPy and SciPy, and the ways to make an exception from it.
The functions that run NumPy's own Python code are defined here too, and not in `numpy/rules/`.

`random`, `sampling` and `polynomial_series` are loaded when the user's code turns to them.
"""

# ruff: noqa: F401

from . import (
    array_methods,
    builtin_functions,
    caches,
    callbacks,
    comparing,
    constructors,
    cupy_functions,
    followed_functions,
    frames,
    iteration,
    math_functions,
    polynomials,
    texts,
    threads,
)
