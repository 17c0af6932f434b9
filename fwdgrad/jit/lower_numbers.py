"""How elementwise primitives become nodes, with a guard wherever Python differs from C."""

from __future__ import annotations

import ctypes
import functools
import importlib
import re
from collections.abc import Callable

import numpy as np

from ..definitions import as_primitive, table
from ..mutable.buffers import complex_from
from ..numpy import linear_core as core
from ..numpy.arrays import PYTHON_DTYPES, Array, dtype_of, shape_of
from ..rule_types import Arguments, Function, Value
from ..tracer import Box, Primitive, peek
from .bounds import ANY, exact_bounds
from .elementwise import UFUNCS
from .graph import BOOL, COMPLEX, DOUBLE, INDEX, Node
from .lower import COMPILED_DTYPES, Rule, lowers, node_of
from .simplify import Builder

_NEVER_RAISE = {"add", "subtract", "multiply", "negative", "tanh", "arctan", "conjugate"}
_EXACT = 2**53  # up to here, a float holds every integer
_ALMOST_TOO_LARGE = 9e18  # for 64 bits


def _ufunc(name: str, graph: Builder, ans: Value, *args: Value) -> Node | None:
    values = [peek(arg) for arg in args]
    if any(isinstance(x, str | None) for x in values):
        return None
    if type(ans) is int:
        return _python_integer(name, graph, *[node_of(graph, x, INDEX) for x in args])
    weak = [type(x) if type(x) in (int, float, complex) else dtype_of(x) for x in values]
    if all(type(x) in PYTHON_DTYPES for x in values):
        weak = [dtype_of(x) for x in values]
    *dtypes, result = getattr(np, name).resolve_dtypes((*weak, None))
    if result != dtype_of(ans) or not COMPILED_DTYPES.issuperset(dtypes):
        return None
    if any(kind is int and dtype == np.int32 for kind, dtype in zip(weak, dtypes)):
        return None  # NumPy checks that the integer fits
    is_exact = type(ans) is bool or all(type(x) is int for x in values)
    if is_exact and dtypes[0] == DOUBLE and not _convert_exactly(graph, args):
        return None
    nodes = [node_of(graph, x, dtype) for x, dtype in zip(args, dtypes)]
    if name in UFUNCS and all(dtype.kind in UFUNCS[name].kinds for dtype in dtypes):
        node: Node | None = graph.apply(name, result, *nodes)
    else:
        node = _by_other_nodes(name, graph, args, nodes)
    return node if name in _NEVER_RAISE else _as_python_would(graph, ans, node)


def _as_python_would(graph: Builder, ans: Value, node: Node | None) -> Node | None:
    """Python raises where C gives infinity or NaN."""
    if node is not None and type(ans) in (float, complex):
        if not np.isfinite(ans):
            return None
        graph.guard(graph.apply("isfinite", BOOL, node))
    return node


def _convert_exactly(graph: Builder, args: Arguments) -> bool:
    """Python does not round an integer to compare it with a float, or to divide it by another."""
    for x in args:
        if type(x) is int and abs(x) > _EXACT:
            return False
        is_traced = isinstance(x, Box) and type(peek(x)) is int
        if is_traced and not graph.bounds_of(node_of(graph, x)).within(-_EXACT, _EXACT):
            graph.guard(is_exact_integer(graph, node_of(graph, x, DOUBLE)))
    return True


def is_exact_integer(graph: Builder, x: Node) -> Node:
    return _is_below(graph, graph.cast(x, DOUBLE), _EXACT)


def _is_below(graph: Builder, x: Node, limit: float) -> Node:
    size = graph.apply("absolute", x.dtype, x)
    return graph.apply("less", BOOL, size, graph.literal(limit, (), x.dtype))


def _by_other_nodes(name: str, graph: Builder, args: Arguments, nodes: list[Node]) -> Node | None:
    x, last = nodes[0], nodes[-1]
    if name == "absolute" and x.dtype.kind == "i":
        return graph.apply("maximum", x.dtype, x, graph.apply("negative", x.dtype, x))
    if name == "absolute" and x.dtype == COMPLEX:
        parts = [graph.apply(part, DOUBLE, x) for part in ("real", "imag")]
        return graph.apply("hypot", DOUBLE, *parts)
    if name == "power" and last.is_uniform and last.shape in ((), x.shape):
        exponent = complex(last.attr)
        return graph.power(x, exponent.real) if exponent in range(1, 17) else None
    if name in _FORMULAS and x.dtype.kind == "f":
        operands = [core.cast(arg, node.dtype) for arg, node in zip(args, nodes)]
        return node_of(graph, _FORMULAS[name](*operands), x.dtype)
    return None


def _remainder(x: Array, y: Array) -> Array:
    rest = np.fmod(x, y)
    return np.where(rest == 0, np.copysign(0, y), np.where((y < 0) != (rest < 0), rest + y, rest))


def _floor_divide(x: Array, y: Array) -> Array:
    rest = np.fmod(x, y)
    whole = (x - rest) / y
    whole = np.where((rest != 0) & ((y < 0) != (rest < 0)), whole - 1, whole)
    floor = np.floor(whole)
    floor = np.where(whole == 0, np.copysign(0, x / y), floor + (whole - floor > 0.5))
    return np.where(y == 0, x / y, floor)


def _logaddexp(x: Array, y: Array) -> Array:
    return np.maximum(x, y) + np.log1p(np.exp(-np.abs(np.where(x == y, 0, x - y))))


_FORMULAS: dict[str, Function] = {
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "logaddexp": _logaddexp,
    "deg2rad": lambda x: x * (np.pi / 180),
    "rad2deg": lambda x: x * (180 / np.pi),
}
_FORMULAS |= {"radians": _FORMULAS["deg2rad"], "degrees": _FORMULAS["rad2deg"]}

for _name in UFUNCS | _FORMULAS:
    lowers(as_primitive(getattr(np, _name)))(functools.partial(_ufunc, _name))


# ----- Python's integers, which never overflow -----


def _python_integer(name: str, graph: Builder, *nodes: Node) -> Node | None:
    x, last, zero = nodes[0], nodes[-1], graph.literal(0, (), INDEX)
    if name in ("add", "subtract", "multiply"):
        return _checked(name, graph, x, last)
    if name in ("negative", "absolute"):
        negated = _checked("subtract", graph, zero, x)
        return negated if name == "negative" else graph.apply("maximum", INDEX, x, negated)
    if name == "power":
        return _integer_power(graph, x, last)
    if name in ("floor_divide", "remainder", "right_shift") and graph.bounds_of(last).low <= 0:
        graph.guard(
            graph.apply("greater_equal" if "shift" in name else "not_equal", BOOL, last, zero)
        )
        if name == "floor_divide":
            _checked("subtract", graph, zero, x)
    if name == "left_shift":
        graph.guard(graph.apply("greater_equal", BOOL, last, zero))
        factor = graph.apply("exp2", DOUBLE, graph.cast(last, DOUBLE))
        product = graph.apply("multiply", DOUBLE, graph.cast(x, DOUBLE), factor)
        graph.guard(_is_below(graph, product, _ALMOST_TOO_LARGE))
    is_known = name in UFUNCS and "i" in UFUNCS[name].kinds
    return graph.apply(name, INDEX, *nodes) if is_known else None


def _checked(name: str, graph: Builder, x: Node, y: Node) -> Node:
    if not exact_bounds(Node(name, (x, y), (), INDEX, None), graph.bounds).within(*ANY):
        roughly = graph.apply(name, DOUBLE, graph.cast(x, DOUBLE), graph.cast(y, DOUBLE))
        graph.guard(_is_below(graph, roughly, _ALMOST_TOO_LARGE))
    return graph.apply(name, INDEX, x, y)


def _integer_power(graph: Builder, base: Node, exponent: Node) -> Node | None:
    one, zero = graph.literal(1, (), INDEX), graph.literal(0, (), INDEX)
    if base.is_uniform and base.attr == -1:
        graph.guard(graph.apply("greater_equal", BOOL, exponent, zero))  # else it is a float
        is_odd = graph.cast(graph.apply("bitwise_and", INDEX, exponent, one), BOOL)
        return graph.apply("where", INDEX, is_odd, base, one)
    if not (exponent.is_uniform and exponent.attr <= 8):
        return None
    return functools.reduce(
        functools.partial(_checked, "multiply", graph), [base] * exponent.attr, one
    )


truncated = Primitive(int, "int")


@lowers(truncated)
def _truncated(graph: Builder, ans: int, x: Value) -> Node:
    node = node_of(graph, x)
    if node.dtype.kind == "f":
        graph.guard(fits := _is_below(graph, node, _ALMOST_TOO_LARGE))
        node = graph.apply("where", node.dtype, fits, node, graph.literal(0, (), node.dtype))
    return graph.reshape(graph.cast(node, INDEX), ())


# ----- The linear core -----


@lowers(core.scale_primitive)
def _scale(
    graph: Builder, ans: Array, g: Array, partial: Array, either: bool = False
) -> Node | None:
    dtype = dtype_of(ans)
    if dtype.kind not in "fc":
        return None
    op = "scale_either" if either else "scale"
    return graph.apply(op, dtype, node_of(graph, g, dtype), node_of(graph, partial, dtype))


@lowers(core.where)
def _where(graph: Builder, ans: Array, condition: Array, x: Array, y: Array) -> Node:
    branches = [node_of(graph, branch, ans.dtype) for branch in (x, y)]
    return graph.apply("where", ans.dtype, node_of(graph, condition, BOOL), *branches)


@lowers(core.cast, core.copy, core.real, as_primitive(np.positive))
def _same_numbers(graph: Builder, ans: Array, x: Array, *options: object) -> Node:
    return node_of(graph, x, dtype_of(ans))


@lowers(core.conjugate)
def _conjugate(graph: Builder, ans: Array, x: Array) -> Node:
    node = node_of(graph, x, dtype_of(ans))
    return graph.apply("conjugate", COMPLEX, node) if node.dtype == COMPLEX else node


@lowers(core.imag)
def _imag(graph: Builder, ans: Array, x: Array) -> Node | None:
    return graph.apply("imag", DOUBLE, node_of(graph, x)) if dtype_of(x) == COMPLEX else None


@lowers(complex_from)
def _complex_from(graph: Builder, ans: Array, *parts: Array, dtype: object) -> Node:
    return graph.apply("from_parts", COMPLEX, *[node_of(graph, x, DOUBLE) for x in parts])


# ----- SciPy's special functions, inside loops -----


def special_function(op: Primitive) -> Rule | None:
    """The rule that calls SciPy's compiled function for ``op`` directly, if it has one."""
    spellings = [
        x.function for x in table.values() if x.primitive and x.primitive.rules is op.rules
    ]
    ufunc = next((x for x in (op.fun, *spellings) if isinstance(x, np.ufunc)), None)
    if ufunc is None or getattr(np, ufunc.__name__, None) is ufunc or ufunc.nout > 1:
        return None
    address = _address_of(ufunc.__name__, ufunc.nin)
    return functools.partial(_call_special, ufunc, address) if address else None


@functools.cache
def _address_of(name: str, count: int) -> int:

    capsules = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    signature = f"double ({'double, ' * count}int __pyx_skip_dispatch)"
    pointer_in: Callable[..., int] = ctypes.PYFUNCTYPE(
        ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
    )(("PyCapsule_GetPointer", ctypes.pythonapi))
    for key, capsule in capsules.items():
        if re.fullmatch(rf"(__pyx_fuse_[\d_]+)?{name}", key) and f'"{signature}"' in repr(capsule):
            return pointer_in(capsule, signature.encode()) if count <= 4 else 0
    return 0


def _call_special(
    ufunc: np.ufunc, address: int, graph: Builder, ans: Array, *args: Array
) -> Node | None:
    dtypes = ufunc.resolve_dtypes((*map(dtype_of, args), None))
    if any(dtype != DOUBLE for dtype in dtypes):  # an integer order has another algorithm
        return None
    # As data, since the address differs between processes that share the compiled code.
    function = graph.add("constant", (), (), INDEX, np.array(address), key=address)
    operands = [node_of(graph, x, DOUBLE) for x in args]
    node = graph.apply(f"special{len(args)}", DOUBLE, function, *operands)
    return _as_python_would(graph, ans, graph.broadcast(node, shape_of(ans)))
