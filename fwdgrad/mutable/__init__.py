"""Mutation and views, as one layer above the engine, which is purely functional.

The user's function sees `handles`. A handle holds a box or a plain array, and a write replaces what
it holds. Views share one of the `buffers`, and `locations` says which part of it each one is.
`subscripts` reads and writes those parts.

`calls` takes NumPy's functions down to the engine, except those that are `untraced`, that return
`views` or that are `writers`. `methods` and `arithmetic` make a handle pass for an array.
"""

from ..numpy import rules as rules
from . import arithmetic as arithmetic
from . import methods as methods
from . import writers as writers
