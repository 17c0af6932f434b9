"""Mutation and views, as one layer above the engine, which is purely functional.

The user's function sees `handles`. A handle holds a box, and a write replaces what it holds: see
`opening`. Views share one of the `buffers`, and `locations` says which part of it each one is.
`subscripts` reads and writes those parts. A real array that is given a traced value gets one of the
`shadows` as its buffer.

`calls` takes NumPy's functions down to the engine. Those that return `views`, and the `writers`, have
a stage of their own in the table of definitions.

`scopes`, `leftovers` and `text` keep a derivative from being lost through the user's objects.
"""

from ..numpy import rules as rules
from . import handles as handles
from . import views as views
from . import writers as writers
