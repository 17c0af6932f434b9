"""The name under which the lower layers load `load`."""

from .rules import load as load
