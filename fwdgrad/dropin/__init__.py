"""Stand-ins for NumPy, SciPy and math, for the calls that their own dispatch never brings to us.

Outside a trace each is the original. `namespaces` has the modules, and `functions` what is in them.

With these, a library's own Python code can be traced like the user's: see `borrowed`. So the NumPy
functions that reuse such code are defined here too, and not with the others in `numpy/rules/`.

`random`, `sampling` and `polynomial_series` are loaded when the user's code turns to them.
"""

# ruff: noqa: F401

from . import borrowed_functions, callbacks, constructors, math_functions, polynomials
