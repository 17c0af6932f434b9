"""Functions that are about text, indices or types, and the few that we refuse."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...containers import leaves_of, map_leaves
from ...core import JVPNode, register_notrace
from ...errors import DifferentiationError
from ...tracer import is_differentiated, peek
from ..numpy_wrapper import Array, asarray, call_opaque, composite, composites, full_name
from .shapes import def_metadata

def_metadata(np.can_cast, np.common_type, np.einsum_path)
def_metadata(np.diag_indices_from, np.tril_indices_from, np.triu_indices_from)

for _name in ("ravel_multi_index", "unravel_index"):
    register_notrace(JVPNode, getattr(np, _name))


@composite(np.ix_)
def _ix(*sequences: Any) -> tuple[Array, ...]:
    """It is meant for indices, but makes an open mesh of floats just as well."""
    np.ix_(*map_leaves(peek, sequences))  # NumPy's errors
    axes = [x if x.dtype.kind != "b" else np.nonzero(x)[0] for x in map(asarray, sequences)]
    return tuple(np.meshgrid(*axes, indexing="ij", sparse=True))


def _def_describing(func: Any) -> None:
    composites[func] = lambda *args, **kwargs: func(
        *map_leaves(peek, args), **map_leaves(peek, kwargs)
    )


for _func in (np.array2string, np.array_repr, np.array_str, np.min_scalar_type):
    _def_describing(_func)


class Refusal(NamedTuple):
    func: Any
    reason: str

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if any(map(is_differentiated, leaves_of((args, kwargs)))):
            raise DifferentiationError(
                f"Cannot differentiate {full_name(self.func)}, since {self.reason}. "
                "Wrap its arguments in fwdgrad.stop_gradient."
            )
        return call_opaque(self.func, args, kwargs)


def def_refused(reason: str, *funcs: Any) -> None:
    composites.update({func: Refusal(func, reason) for func in funcs})


def_refused("a file cannot hold a derivative", np.save, np.savez, np.savez_compressed, np.savetxt)
def_refused(
    "it works on dates", np.busday_count, np.busday_offset, np.is_busday, np.datetime_as_string
)
def_refused("it works on bits", np.packbits, np.unpackbits)
