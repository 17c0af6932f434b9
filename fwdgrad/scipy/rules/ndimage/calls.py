"""How a function of `scipy.ndimage` is defined: SciPy computes the value, a twin the derivatives."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from fwdgrad.library.numpy_calls import def_on_handles
from fwdgrad.mutable.opening import opened, wrapped
from fwdgrad.mutable.subscripts import assign
from fwdgrad.numpy.arrays import Array
from fwdgrad.numpy.numpy_wrapper import converted
from fwdgrad.numpy.rules.twins import twinned
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rule_types import Function

_ARRAYS = ("input", "weights", "coordinates", "matrix", "offset", "shift")
_NUMBERS = ("cval", "sigma")


def image_twin(func: Function) -> Callable[[Callable[..., Array]], Callable[..., Array]]:
    """Like `twin_of`, but on handles, since ``output=`` writes into an array.

    The twin is given every other argument by name, with SciPy's defaults.
    """
    parameters = Parameters(func)

    def register(twin: Callable[..., Array]) -> Callable[..., Array]:
        def unless_constant(ans: Array, output: DTypeLike | None, **given: object) -> Array:
            return twin(ans, **given) if ans.dtype.kind in "fc" and ans.size else ans

        with_twin = twinned(func, unless_constant)

        def definition(*args: object, **kwargs: object) -> Array:
            given = parameters.by_name(args, kwargs, defaults=True)
            output = given.pop("output")
            given = converted({name: opened(x) for name, x in given.items()}, _ARRAYS, _NUMBERS)
            if not isinstance(output, np.ndarray):
                return wrapped(with_twin(output=output, **given))
            if given.get("output_shape", ()) is None:
                given["output_shape"] = output.shape
            result = with_twin(output=output.dtype, **given)
            if result.shape != output.shape:
                raise RuntimeError(f"The output has shape {output.shape}, not {result.shape}.")
            assign(output, ..., result, f"with {func.__name__}")
            return output

        def_on_handles(func, definition)
        return twin

    return register
