"""The errors that stand in for a derivative we cannot give."""


class DifferentiationError(TypeError):
    """The base of every "cannot differentiate this". Its message names the cause and the fix."""


class UnsupportedOption(DifferentiationError):
    """Raised by a composite for an option that it has no derivative for, such as ``mode='x'``."""
