"""The errors that stand in for a derivative we cannot give."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

# Told of each error, so that an operator notices one that the user's function catches.
listener: ContextVar[Callable[[Any], None] | None] = ContextVar("listener", default=None)


class DifferentiationError(TypeError):
    """The base of every "cannot differentiate this". Its message names the cause and the fix.

    >>> from fwdgrad import deriv
    >>> try:
    ...     deriv(lambda x: x.hex())(1.0)
    ... except DifferentiationError as error:
    ...     print("would drop the derivative" in str(error))
    True
    """

    _located = False  # whether the message already has the user's line

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if notify := listener.get():
            notify(self)


class UnsupportedOption(DifferentiationError):
    """Raised by a composite for an option that it has no derivative for, such as ``mode='x'``."""


class Suspicion(DifferentiationError):
    """It is made, and not raised. The operator raises it if untraced runs give other results."""
