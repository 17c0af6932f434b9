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


class SingularPointWarning(RuntimeWarning):
    """The code is not smooth at this point, so its derivative may be wrong. See `limit`.

    >>> import warnings
    >>> from fwdgrad import grad
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     slope = grad(lambda x: 0.0 if x == 0 else x)(0.0)
    >>> caught[0].category is SingularPointWarning
    True
    """


class UnsupportedOption(DifferentiationError):
    """Raised by a composite for an option that it has no derivative for, such as ``mode='x'``."""


class Suspicion(DifferentiationError):
    """It is made, and not raised. The operator raises it if untraced runs give other results."""


def refusal(
    what: str, fix: str, kind: type[DifferentiationError] = DifferentiationError
) -> DifferentiationError:
    """The error for a call that has no derivative here.

    ``fix`` is a sentence without its full stop, as in ``refusal("spilu", "Use splu")``.
    """
    return kind(
        f"Cannot differentiate {what}. {fix}, or, if no derivative should flow through it, wrap "
        "what it uses in fwdgrad.stop_gradient."
    )


def needs_plain_numbers(
    name: str, kind: type[DifferentiationError] = DifferentiationError
) -> DifferentiationError:
    return refusal(
        f"{name}: it needs plain numbers", "Give it a rule with fwdgrad.custom_jvp", kind
    )
