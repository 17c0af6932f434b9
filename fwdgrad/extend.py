"""What it takes to add a primitive, a rule or a type, under autograd's names."""

from .checked import notrace_primitive, primitive
from .core import JVPNode, def_linear, defjvp, defjvp_argnum, defjvp_argnums, register_notrace
from .numpy.linear_core import scale
from .numpy.linear_maps import deftranspose
from .tracer import Box
from .vspace import VSpace, vspace

__all__ = [
    "Box",
    "JVPNode",
    "VSpace",
    "def_linear",
    "defjvp",
    "defjvp_argnum",
    "defjvp_argnums",
    "deftranspose",
    "notrace_primitive",
    "primitive",
    "register_notrace",
    "scale",
    "vspace",
]
