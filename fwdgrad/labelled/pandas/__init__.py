"""pandas keeps its numbers in NumPy arrays, in whose place it takes handles as they are."""

from . import conversions, groups, holders, moves, tables, windows  # noqa: F401
