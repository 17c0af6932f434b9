"""Columns that share no row can be found together, from one tangent: they get one colour."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ..numpy.arrays import Array


class Group(NamedTuple):
    """Some entries of a matrix, and how to read them from its products with a few vectors."""

    colours: Array  # for each entry of a vector, the one vector in which it is 1, or -1
    entries: Any  # where they are in the matrix's data
    products: Array  # for each of them, the colour of the product that has it
    places: Array  # and where in that product


def greedy_colours(lines: Array, crossings: Array, count: int, across: int) -> Array:
    """Colour ``count`` lines, no two alike that have an entry at one crossing. Empty ones get -1."""
    order = np.argsort(lines, kind="stable")
    ends = np.cumsum(np.bincount(lines, minlength=count)).tolist()
    crossed = np.ascontiguousarray(crossings[order], np.int64).data  # a memoryview slices faster
    taken, colours, start = [0] * across, [-1] * count, 0  # at each crossing, a bit for each colour
    for line, end in enumerate(ends):
        if end > start:
            own, forbidden, start = crossed[start:end].tolist(), 0, end
            for crossing in own:
                forbidden |= taken[crossing]
            free = ~forbidden & (forbidden + 1)  # its lowest zero
            colours[line] = free.bit_length() - 1
            for crossing in own:
                taken[crossing] |= free
    return np.array(colours, np.int64)


def _group(chosen: Any, lines: Array, crossings: Array, count: int, across: int) -> Group:
    lines, crossings = lines[chosen], crossings[chosen]
    colours = greedy_colours(lines, crossings, count, across)
    return Group(colours, chosen, colours[lines], crossings)


def _long_rows(rows: Array, count: int) -> tuple[Array, int]:
    """The rows to find one by one, and the fewest colours that this and the other rows can take.

    A row of k entries forces k colours on the columns, so one sum can spoil a sparse matrix.
    """
    lengths = np.bincount(rows, minlength=count)
    longest_first = np.append(np.sort(lengths)[::-1], 0)
    costs = longest_first + np.arange(count + 1)
    return lengths > longest_first[np.argmin(costs)], int(costs.min())


def by_columns(rows: Array, columns: Array, shape: tuple[int, int]) -> Group:
    return _group(slice(None), columns, rows, *shape[::-1])


def by_rows(rows: Array, columns: Array, shape: tuple[int, int]) -> Group:
    return _group(slice(None), rows, columns, *shape)


def by_both(
    rows: Array, columns: Array, shape: tuple[int, int]
) -> tuple[Group | None, Group | None]:
    """The entries to find by columns and those to find by rows, for the fewest colours in all."""
    is_long, fewest = _long_rows(rows, shape[0])
    if np.bincount(columns).max(initial=0) < fewest:
        return None, by_rows(rows, columns, shape)
    if not is_long.any():
        return by_columns(rows, columns, shape), None
    long = is_long[rows]
    return _group(~long, columns, rows, *shape[::-1]), _group(long, rows, columns, *shape)


def by_symmetry(rows: Array, columns: Array, shape: tuple[int, int]) -> Group:
    """A long row of a symmetric matrix is read from its column, which gets a colour to itself."""
    is_long, _ = _long_rows(rows, shape[0])
    long = is_long[rows]
    rest = ~long & ~is_long[columns]
    colours = greedy_colours(columns[rest], rows[rest], *shape)
    colours[is_long] = colours.max(initial=-1) + 1 + np.arange(np.count_nonzero(is_long))
    lines, crossings = np.where(long, rows, columns), np.where(long, columns, rows)
    return Group(colours, slice(None), colours[lines], crossings)
