"""ElementwiseKernel, for a body of assignments whose right sides NumPy can read as well as C."""

import re

import numpy as np

from . import cuda
from ._array import ndarray, operand, really, wrap
from ._ufuncs import HOOK

_TYPES = {"bool": "?", "int": "i", "index": "l", "float16": "e", "float": "f", "double": "d"}
_TYPES |= {"complex<float>": "F", "complex<double>": "D"}
_SAME = """exp exp2 expm1 log log2 log10 log1p sqrt cbrt hypot fmod sin cos tan sinh cosh tanh fabs
    floor ceil trunc rint copysign asin acos atan asinh acosh atanh atan2 pow"""
_FUNCTIONS = {name: getattr(np, name) for name in _SAME.split()} | {"inf": lambda: np.inf}
_FUNCTIONS |= {f"{name}f": f for name, f in _FUNCTIONS.items()} | {"pick": np.where}


def _declared(parameters):
    return [tuple(parameter.split()) for parameter in parameters.split(",")]


class ElementwiseKernel:
    def __init__(self, in_params, out_params, operation, name="kernel", preamble="", options=()):
        self.name, self._inputs, self._outputs = name, _declared(in_params), _declared(out_params)
        self.nin, self.nout = len(self._inputs), len(self._outputs)
        aliases = re.findall(r"typedef (\S+) (\w+);", preamble)
        self._types = _TYPES | {alias: _TYPES[kind] for kind, alias in aliases}
        self._steps = [
            (kind, target, compile(value, name, "eval"))
            for kind, target, value in re.findall(r"(?:const (\w+) )?(\w+) = ([^;]+)", operation)
        ]

    def __call__(self, *args):
        for x in args:
            if hasattr(x, HOOK):
                return getattr(x, HOOK)(self, *args)
        if len(args) not in (self.nin, self.nin + self.nout):
            raise TypeError(f"Wrong number of arguments for {self.name!r}")
        types, declared = dict(self._types), [*self._inputs, *self._outputs]
        for (kind, _), x in zip(declared, args):
            if really(x, ndarray):  # only an array decides what a letter stands for
                dtype = types.setdefault(kind, x.dtype) if len(kind) == 1 else kind
                if x.dtype != dtype:
                    raise TypeError(f"Type is mismatched. {kind} {x.dtype}")

        def cast(x, kind):
            return np.asarray(x).astype(types[kind] if len(kind) == 1 else types.get(kind, kind))

        scope = _FUNCTIONS | {"T": lambda x: cast(x, "T")}
        scope |= {name: cast(operand(x), kind) for (kind, name), x in zip(self._inputs, args)}
        shape = np.broadcast_shapes(*[np.shape(operand(x)) for x in args])
        with np.errstate(all="ignore"):
            for kind, target, value in self._steps:
                scope[target] = cast(eval(value, scope), kind) if kind else eval(value, scope)
            results = [cast(np.broadcast_to(scope[x], shape), kind) for kind, x in self._outputs]
        cuda._counts["launches"] += 1
        for out, result in zip(args[self.nin :], results):
            out._host[...] = result
        arrays = args[self.nin :] or tuple(map(wrap, results))
        return arrays if self.nout > 1 else arrays[0]
