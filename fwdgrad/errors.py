"""The errors that stand in for a derivative we cannot give."""


class DifferentiationError(TypeError):
    """The base of every "cannot differentiate this". Its message names the cause and the fix.

    >>> from fwdgrad import deriv
    >>> try:
    ...     deriv(float)(1.0)
    ... except DifferentiationError as error:
    ...     print("would drop the derivative" in str(error))
    True
    """

    _located = False  # whether the message already has the user's line


class UnsupportedOption(DifferentiationError):
    """Raised by a composite for an option that it has no derivative for, such as ``mode='x'``."""
