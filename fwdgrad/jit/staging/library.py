"""Functions that are loops. They are plain Python, which is staged like the user's own."""

from __future__ import annotations

import numpy as np

from ...containers import Structure, leaves_of, unflatten
from ...rule_types import Function, Value
from ...singular.decisions import ordering_files

ordering_files.add(__file__)


def total(items: Value, start: Value = 0) -> Value:
    for item in items:
        start = start + item
    return start


def smallest(items: Value) -> Value:
    best = items[0]
    for k in range(1, len(items)):
        if items[k] < best:
            best = items[k]
    return best


def largest(items: Value) -> Value:
    best = items[0]
    for k in range(1, len(items)):
        if items[k] > best:
            best = items[k]
    return best


def fill(count: Value, store: Function, item: Function) -> None:
    for k in range(count):
        store(k, item(k))


def mapped(
    f: Function, structure: Structure | None, leaves: list[Value], is_mapped: list[bool], count: int
) -> tuple[Value, list[Value]]:
    """For `vmap`: the first result, and a stack for each of its leaves."""
    results = []
    for k in range(count):
        row = [x[k].copy() if has_axis else x for x, has_axis in zip(leaves, is_mapped)]
        args, kwargs = unflatten(structure, row)
        results.append(f(*args, **kwargs))
    first, stacks = results[0], []
    for j, leaf in enumerate(leaves_of(first)):
        stacks.append(None if leaf is None else np.stack([leaves_of(x)[j] for x in results]))
    return first, stacks
