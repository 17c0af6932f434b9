"""Forward-mode automatic differentiation of plain NumPy code."""

from . import dropin as dropin
from .errors import DifferentiationError, SingularPointWarning
from .including import include
from .jit.function import jit
from .jit.mapping import vmap
from .operators.checkpoints import checkpoint
from .operators.custom import custom_jvp, custom_vjp
from .operators.diagonal import hessian_diagonal
from .operators.fitting import curve_fit_jacobian
from .operators.flattening import flatten
from .operators.forward import deriv, jvp, make_jvp, stop_gradient
from .operators.jacobians import hessian, jacfwd, jacobian, jacrev
from .operators.limits import limit
from .operators.reverse import (
    elementwise_grad,
    grad,
    hvp,
    linearize,
    make_hvp,
    make_vjp,
    value_and_grad,
)
from .operators.sparse import jacobian_sparsity, sparse_hessian, sparse_jacobian
from .teaching.explain import explain

__all__ = [
    "DifferentiationError",
    "SingularPointWarning",
    "checkpoint",
    "curve_fit_jacobian",
    "custom_jvp",
    "custom_vjp",
    "deriv",
    "elementwise_grad",
    "explain",
    "flatten",
    "grad",
    "hessian",
    "hessian_diagonal",
    "hvp",
    "include",
    "jacfwd",
    "jacobian",
    "jacobian_sparsity",
    "jacrev",
    "jit",
    "jvp",
    "limit",
    "linearize",
    "make_hvp",
    "make_jvp",
    "make_vjp",
    "sparse_hessian",
    "sparse_jacobian",
    "stop_gradient",
    "value_and_grad",
    "vmap",
]


def __dir__() -> list[str]:
    """Importing a submodule binds its name here, but only these are public."""
    return [*__all__, *globals().keys() & {"cupy", "extend", "numpy", "scipy", "test_util"}]
