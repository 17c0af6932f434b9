"""The diagonal of a Hessian: one gradient is recorded, and applied to a few unit vectors at a time."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..mutable.opening import opened
from ..numpy import linear_core as core
from ..numpy.arrays import Array, zeros
from .boundary import Argnum, Call, Derived, Results
from .chunks import in_turn
from .jacobians import real_spaces
from .linear_map import record
from .reverse import grad


def hessian_diagonal(f: Callable[..., Any], argnum: Argnum = 0) -> Callable[..., Any]:
    """The second derivative of a scalar ``f`` in each entry of ``x``. Their sum is the Laplacian.

    The result is shaped like ``x``. It takes as long as the Hessian, but its memory is linear in ``x``.

    >>> import numpy as np
    >>> hessian_diagonal(lambda x: x[0] ** 3 * x[1] ** 2)(np.array([1.0, 2.0]))
    array([24.,  2.])
    """
    return Derived(_hessian_diagonal, f, argnum)


def _hessian_diagonal(call: Call) -> Any:
    spaces = real_spaces(call)
    gradient = grad(lambda leaves: call.run(map(opened, leaves)))  # one for each of our leaves
    recording = record(Call(gradient, 0, [call.leaves], {})).recording
    pieces: list[list[Array]] = [[zeros((0,), space._example)] for space in spaces]
    for start, size, stacks in in_turn(recording, spaces):
        offset = 0
        for space, stack, found in zip(spaces, stacks, pieces):
            length = math.prod(space.shape)
            units = np.arange(max(start, offset), min(start + size, offset + length))
            if stack is None:
                found.append(zeros(units.shape, space._example))
            elif units.size:
                rows = core.reshape(stack, (size, length))
                found.append(core.getitem(rows, units - start, units - offset))
            offset += length
    results = Results()
    return call.rebuild(
        results.give(core.reshape(core.concatenate(*found, axis=0), space.shape), x)
        for found, space, x in zip(pieces, spaces, call.leaves)
    )
