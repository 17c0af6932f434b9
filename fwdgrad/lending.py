"""A routine with a rule of its own may write to its arguments, as Fortran's do. So it gets copies.

The rule says nothing of what it leaves there. The caller's array takes those values as in a plain
call, but may not be computed with any more.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from .containers import flatten, leaves_of, unflatten
from .rule_types import Function, Value
from .tracer import Box, current, peek


class _Loan:
    """Of one traced array. ``written`` is what a routine has left in a copy of it."""

    def __init__(self, array: Value) -> None:
        self.arrays = [array]  # and its copies, whose ids stay ours as long as we hold them
        self.written: Value = None


_loans: ContextVar[dict[int, _Loan] | None] = ContextVar("loans", default=None)


def is_plain_array(x: object) -> bool:
    """NumPy's or CuPy's."""
    kind = type(x)
    return hasattr(kind, "strides") and hasattr(kind, "copy") and not issubclass(kind, Box)


@contextlib.contextmanager
def lending(arguments: Value) -> Iterator[None]:
    """Within it, `call_on_copies` protects the traced arrays among the arguments."""
    traced = [(x, peek(current(x))) for x in leaves_of(arguments) if isinstance(x, Box)]
    loans = _loans.get() or {}
    own = [(x, _Loan(y)) for x, y in traced if is_plain_array(y) and id(y) not in loans]
    token = _loans.set({id(loan.arrays[0]): loan for _, loan in own} | loans)
    try:
        yield
    finally:
        _loans.reset(token)
    for x, loan in own:
        if loan.written is not None:
            inner = current(x)
            x._trace.overwrite(x, loan.written)
            while isinstance(inner, Box):  # `jit` has to know too
                inner._trace.overwrite(inner, loan.written)
                inner = inner._value


def call_on_copies(f: Function, /, *args: Value, **kwargs: Value) -> Value:
    if not (loans := _loans.get()):
        return f(*args, **kwargs)
    leaves, structure = flatten((args, kwargs))
    lent = [(i, loans[key]) for i, x in enumerate(leaves) if (key := id(peek(x))) in loans]
    if not lent:
        return f(*args, **kwargs)
    before = {i: peek(leaves[i]) for i, _ in lent}
    for i, loan in lent:
        leaves[i] = leaves[i].copy("K")
        loan.arrays.append(copy := peek(leaves[i]))
        loans[id(copy)] = loan
    args, kwargs = unflatten(structure, leaves)
    result = f(*args, **kwargs)
    for i, loan in lent:
        after = peek(current(leaves[i]))
        is_on_host = isinstance(after, np.ndarray)  # to look on a GPU would make the host wait
        if is_on_host and not np.array_equal(after, before[i], equal_nan=True):
            loan.written = after
    return result
