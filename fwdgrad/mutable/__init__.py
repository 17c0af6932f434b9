"""Mutation and views, as one layer above the engine, which is purely functional.

The user's function sees `handles`. A handle holds a box or a plain array, and a write replaces what
it holds. Views share one of the `buffers`, and `locations` says which part of it each one is.
`calls` takes NumPy's functions down to the engine, `writers` are those of them that write, and
`methods` makes a handle look like an array.
"""

from ..numpy import rules as rules
from . import methods as methods
