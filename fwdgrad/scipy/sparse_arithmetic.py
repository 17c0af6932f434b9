"""The name under which the lower layers load `operation`."""

from .rules.sparse import operation as operation
