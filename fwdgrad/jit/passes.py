"""Cuts a loop body at its calls of exp, sin and so on, which work on a block of numbers at a time.

For ``y = x * exp(-x)``, one pass over a block keeps ``-x`` in a small array, ``exp`` turns that into
another, and a second pass multiplies and stores. Each pass is plain arithmetic, which vectorises.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from .fuse import Instruction
from .vector_math import BlockCall, block_calls


class BlockPass(NamedTuple):
    """The numbers are positions in the body."""

    recalled: list[int]  # read from the arrays of earlier passes and calls
    computed: list[int]
    kept: list[int]  # written to arrays
    calls: list[BlockCall]  # made after the pass


def passes_of(body: Sequence[Instruction], inside: Collection[int]) -> list[BlockPass]:
    """``inside`` are the instructions of the innermost loop. Only the last pass has any effects."""
    all_calls = block_calls(body)
    results = {k for call in all_calls for k in call.results}
    calls_before: list[int] = []  # the longest chain of calls that leads to each instruction
    for x in body:
        calls_before.append(max((calls_before[i] + (i in results) for i in x.operands), default=0))
    rounds: dict[int, list[BlockCall]] = {}
    for call in all_calls:
        rounds.setdefault(calls_before[call.results[0]], []).append(call)
    done: set[int] = set()

    def plan(wanted: Iterable[int], calls: list[BlockCall]) -> BlockPass:
        needed = set(wanted)
        for k in reversed(range(len(body))):
            if k in needed and k not in done:
                needed.update(body[k].operands)
        needed.intersection_update(inside)
        found = BlockPass(sorted(needed & done), sorted(needed - done), [], calls)
        done.update(k for k in needed if body[k].op != "load")  # to load again is cheaper
        done.update(*[call.results for call in calls])
        return found

    def arguments(calls: list[BlockCall]) -> set[int]:
        return {k for call in calls for k in call.operands}

    passes = [plan(arguments(calls) - done, calls) for _, calls in sorted(rounds.items())]
    passes.append(plan([k for k in inside if k not in done and body[k].op != "load"], []))
    recalled = {k for each in passes for k in each.recalled}
    recalled |= {i for each in passes for i in arguments(each.calls)}
    in_arrays: set[int] = set()
    for each in passes:
        worth_keeping = {k for k in each.computed if k in recalled and body[k].op != "load"}
        each.kept.extend(sorted((worth_keeping | arguments(each.calls)) - in_arrays))
        in_arrays.update(each.kept, *[call.results for call in each.calls])
    return passes
