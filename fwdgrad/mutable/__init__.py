"""Mutation and views, as one layer above the engine, which is purely functional.

The user's function sees `handles`. A handle holds a box, and a write replaces what it holds. Views
share one of the `buffers`, and `locations` says which part of it each one is. `subscripts` reads and
writes those parts. A real array that is given a traced value gets one of the `shadows` as its buffer.

`calls` takes NumPy's functions down to the engine, except those that return `views` or that are
`writers`. `methods` and `arithmetic` make a handle pass for an array.

`scopes`, `leftovers` and `text` keep a derivative from being lost through the user's objects.
"""

from ..numpy import rules as rules
from . import arithmetic as arithmetic
from . import methods as methods
from . import writers as writers
