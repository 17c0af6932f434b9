"""Makes each function and method of the manifest: bind as CuPy does, check, and call NumPy."""

import functools
import importlib.machinery
import importlib.util
import sys

import numpy as np

from . import cuda
from ._array import SCALARS, ndarray, operand, really, spoiled, unwrapped, uploaded, wrap
from ._manifest import members, on_host, signature
from ._ufuncs import ufunc_at, where_kernel


def _names(text):
    return frozenset(text.split())


# Parameters that take a device array, or at most a scalar. So does the first of most functions.
OPERANDS = _names("a b x y v x1 x2 xp fp a_min a_max min max out weights condition src dst sorter")
# Parameters whose host values CuPy uploads.
UPLOADED = _names("indices ind obj values fill_value prepend append")
# Functions whose first argument is not an array.
NO_OPERAND = _names("""
    arange bartlett blackman diag_indices einsum empty eye fftfreq full hamming hanning
    identity indices kaiser linspace logspace ones rfftfreq tri tril_indices
    triu_indices zeros polygamma""")
SEQUENCE_FIRST = _names("""
    column_stack concat concatenate dstack hstack ravel_multi_index row_stack select stack vstack""")
HOST_RESULT = _names("""
    common_type isfortran may_share_memory shares_memory""")
DOWNLOADS = _names("item tobytes tolist array2string array_repr array_str")
SYNCS = _names("""
    argwhere bincount compress delete extract flatnonzero histogram histogram2d histogramdd
    intersect1d logsumexp lstsq multigammaln nanmax nanmin nonzero place polymul put
    ravel_multi_index real_if_close roots setdiff1d setxor1d shares_memory trim_zeros union1d unique
    unique_all unique_counts unique_inverse unique_values unravel_index""")
SYNCS_GIVEN = {"repeat": "repeats", "average": "weights"}  # as an array
SYNCS_GIVEN_TWO = _names("array_split dsplit gradient hsplit split vsplit")  # arrays
CONVERT_IN_HELPERS = _names("allclose atleast_1d atleast_2d atleast_3d imag real round")
ONLY_DEFAULT = {f"{kind}_like": {"subok"} for kind in ("empty", "full", "ones", "zeros")}
ONLY_DEFAULT |= {"astype": {"casting", "subok"}}
NOT_MODELLED = _names("""
    apply_along_axis apply_over_axes byteswap dump dumps fromfile fromfunction genfromtxt load
    loadtxt mask_indices piecewise save savetxt savez savez_compressed show_config tofile""")
_INERT = (str, type(None), slice, range, type, np.dtype, type(...))


def _argpartition(a, kth, axis=-1):
    """Each stretch between the pivots descends, where `partition` has it ascend."""
    np.argpartition(a, kth, axis)  # for its errors
    order = np.argsort(a, axis, kind="stable")
    axis = 0 if axis is None else axis
    n = order.shape[axis]
    pivots = np.unique(np.asarray(kth) % max(n, 1))
    stretch = sum(np.searchsorted(pivots, np.arange(n), side) for side in ("left", "right"))
    return np.take(order, np.lexsort((-np.arange(n), stretch)), axis)


def _partition(a, kth, axis=-1):
    np.partition(a, kth, axis)
    return np.sort(a, axis)


def _stable(function):
    def stable(a, axis=-1, kind=None):
        if kind not in (None, "stable"):
            raise ValueError("kind can only be None or 'stable'")
        return function(a, axis, "stable")

    return stable


def _or_nan(function):
    def factorize(a, *args, **kwargs):
        try:
            return function(a, *args, **kwargs)
        except np.linalg.LinAlgError:  # a wrong shape fails again
            identity = np.broadcast_to(np.eye(*a.shape[-2:], dtype=a.dtype), a.shape)
            result = function(identity, *args, **kwargs)
            return tuple(map(spoiled, result)) if isinstance(result, tuple) else spoiled(result)

    return factorize


def _unbroadcast(solve):
    def strict(a, b, **options):
        if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
            raise ValueError("a and b must be stacks of one shape")
        return solve(a, b, **options)

    return strict


def _solve_triangular(a, b, **options):
    solve = on_host("cupyx.scipy.linalg.solve_triangular")
    if a.ndim > 2:  # CuPy takes stacks, but older SciPy does not
        return np.stack([_solve_triangular(*pair, **options) for pair in zip(a, b)])
    return solve(a, b, **{"check_finite": False, **options})


def _misreading(quantile):
    def spoil(a, q, axis=None, **options):
        """CuPy's kernel reads out of bounds for several quantiles of a single row."""
        result = quantile(a, q, axis, **options)
        is_one_row = axis is not None and a.ndim > 1 and np.size(result) == np.size(q) > 1
        return spoiled(result.astype(float)) if is_one_row else result

    return spoil


# Where NumPy's function of the same name will not do. These see NumPy arrays.
ON_HOST = {
    "argpartition": _argpartition,
    "partition": _partition,
    "sort": _stable(np.sort),
    "argsort": _stable(np.argsort),
    "empty": lambda *args, **kwargs: spoiled(np.empty(*args, **kwargs)),
    "empty_like": lambda *args, **kwargs: spoiled(np.empty_like(*args, **kwargs)),
    "arange": lambda start, stop=None, step=1, dtype=None: np.arange(start, stop, step, dtype),
    "clip": lambda a, a_min=None, a_max=None, out=None: np.clip(a, a_min, a_max, out),
    "reshape": lambda a, shape, order="C", **copy: a.reshape(shape, order=order, **copy),
    "solve_triangular": _unbroadcast(_or_nan(_solve_triangular)),
    "solve": _unbroadcast(_or_nan(np.linalg.solve)),
    "quantile": _misreading(np.quantile),
    "percentile": _misreading(np.percentile),
    "ndarray.sort": _stable(np.ndarray.sort),
    "ndarray.argsort": _stable(np.argsort),
    "ndarray.argpartition": _argpartition,
    "ndarray.partition": lambda a, kth, axis=-1: np.copyto(a, _partition(a, kth, axis)),
}
for _name in "cholesky eig eigh eigvals eigvalsh inv svd".split():
    ON_HOST[_name] = _or_nan(getattr(np.linalg, _name))


def array(obj, dtype=None, copy=True, order="K", subok=False, ndmin=0, *, blocking=False):
    obj = unwrapped(obj)
    sources = [obj] if really(obj, ndarray) else []
    with np.errstate(all="ignore"):
        host = np.array(uploaded(obj), dtype, copy=copy or None, order=order, ndmin=ndmin)
    return wrap(host, sources, keep_layout=True)


def asarray(a, dtype=None, order=None, *, copy=None, blocking=False):
    return array(a, dtype, copy, order or "K")


def asnumpy(a, stream=None, order="C", out=None, *, blocking=True):
    return a.get(stream, order, out) if isinstance(a, ndarray) else np.asarray(a, order=order)


def get_array_module(*args):
    return sys.modules["cupy"] if any(isinstance(x, ndarray) for x in args) else np


def where(condition, x=None, y=None):
    if (x is None) != (y is None):
        raise ValueError("Must provide both 'x' and 'y' or neither.")
    return condition.nonzero() if x is None else where_kernel(condition.astype("?"), x, y)


def matmul(x1, x2, out=None, *, dtype=None):
    return _call("matmul", np.matmul, {"x1": x1, "x2": x2}, {"out": out, "dtype": dtype})


def _query(name):
    """A question about shapes or dtypes, which may be asked of anything."""

    def query(*args, **kwargs):
        if name == "ndim" and hasattr(args[0], name):
            return args[0].ndim
        return getattr(np, name)(*(x._host if really(x, ndarray) else x for x in args), **kwargs)

    query.__name__ = query.__qualname__ = name
    return query


# Written by hand, on the stand-in's arrays.
BY_HAND = {f.__name__: f for f in (array, asarray, asnumpy, get_array_module, where, matmul)}
BY_HAND |= {"asanyarray": asarray, "is_available": cuda.is_available}
for _name in "can_cast iscomplexobj isrealobj isscalar ndim result_type shape size".split():
    BY_HAND[_name] = _query(_name)


def _to_host(x, sources):
    if really(x, ndarray):
        sources.append(x)
        return x._host
    if isinstance(x, list | tuple):
        return (list if isinstance(x, list) else tuple)(_to_host(part, sources) for part in x)
    return x if isinstance(x, _INERT) else operand(x)


def _to_device(x, sources, keep_layout):
    if isinstance(x, list | tuple):
        parts = [_to_device(part, sources, keep_layout) for part in x]
        return parts if isinstance(x, list) else tuple(parts)
    return x if x is None or x is np.nan else wrap(x, sources, keep_layout)  # linspace's step


def _call(name, function, required, options, keep_layout=False):
    """Call NumPy, with what CuPy requires by position and the rest by keyword."""
    sources = []

    def to_host(key, x):
        if key in UPLOADED and isinstance(x, list | np.ndarray):
            return uploaded(x)
        if key in OPERANDS and isinstance(x, list | tuple):
            operand(x)
        return _to_host(x, sources)

    args = [to_host(key, x) for key, x in required.items()]
    kwargs = {key: to_host(key, x) for key, x in options.items()}
    if name in DOWNLOADS:
        sources[0].get()
    elif (
        name in SYNCS
        or isinstance((required | options).get(SYNCS_GIVEN.get(name)), ndarray)
        or (name in SYNCS_GIVEN_TWO and len(sources) > 1)
    ):
        cuda._sync()
    with np.errstate(all="ignore"):
        result = function(*args, **kwargs)
    if name in HOST_RESULT or name in DOWNLOADS:
        return result
    result = _to_device(result, sources, keep_layout)
    first = result[0] if isinstance(result, list | tuple) and result else result
    is_view = really(first, ndarray) and (
        first.base is not None or any(first is x for x in sources)
    )
    cuda._counts["launches"] += not (is_view or name.startswith("empty"))
    if name in ("as_strided", "sliding_window_view"):
        result._base = None  # CuPy builds these from a pointer, so they claim to own their data
    return result


def _split(parameters, arguments):
    required, options = {}, {}
    for key, x in arguments.items():
        parameter = parameters[key]
        if parameter.kind is parameter.VAR_POSITIONAL:
            required.update(enumerate(x))
        elif parameter.kind is parameter.VAR_KEYWORD:
            options.update(x)
        elif parameter.default is parameter.empty and parameter.kind is not parameter.KEYWORD_ONLY:
            required[key] = x
        elif x is not parameter.default:
            options[key] = x
    return required, options


def _function(path, name, parameters, converts=(), forwards=None):
    is_method = path.startswith("ndarray.")
    declared = signature(f"self, /, {parameters}" if is_method else parameters)
    keep_layout = "order" in declared.parameters or name in ("asfortranarray", "astype", "require")
    leading = next(iter(declared.parameters), None)
    special = ON_HOST.get(path if is_method else name)

    def function(*args, **kwargs):
        bound = declared.bind(*args, **kwargs)
        for key in converts:
            if key in bound.arguments and bound.arguments[key] is not None:
                x = bound.arguments[key]
                bound.arguments[key] = x if type(x) in SCALARS and key != leading else asarray(x)
        required, options = _split(declared.parameters, bound.arguments)
        if refused := options.keys() & ONLY_DEFAULT.get(name, ()):
            raise TypeError(f"{name} does not support {refused} yet")
        if required and name not in NO_OPERAND:
            key, first = next(iter(required.items()))
            if name in SEQUENCE_FIRST:
                required[key] = first = list(first) if really(first, ndarray) else first
                if name in ("hstack", "vstack", "dstack"):
                    required[key] = list(map(asarray, first))
                elif not all(really(x, ndarray) for x in first):
                    raise TypeError(f"{name} takes only cupy arrays")
            elif not really(first, ndarray):
                if name in CONVERT_IN_HELPERS:
                    required = {key: asarray(x) for key, x in required.items()}
                elif forwards and not (type(first) in SCALARS or isinstance(first, np.ndarray)):
                    bound.apply_defaults()
                    return eval(f"{key}.{forwards}", {}, bound.arguments)
                else:
                    raise TypeError(f"{name} takes a cupy.ndarray, not {type(first)}")
        if name == "fill":
            value = unwrapped(required["value"])
            required["value"] = value if really(value, ndarray) else np.asarray(value)[()]
        host = special or (getattr(np.ndarray, name) if is_method else on_host(path))
        return _call(name, host, required, options, keep_layout)

    function.__name__ = function.__qualname__ = name
    function.__module__ = "cupy" if is_method else path.rpartition(".")[0]
    function.__signature__ = declared
    return function


@functools.cache
def populate(path):
    """Make the module if need be, and give it what the manifest lists and the stand-in models."""
    if path not in sys.modules:
        parent, _, name = path.rpartition(".")
        spec = importlib.machinery.ModuleSpec(path, None, is_package=True)
        sys.modules[path] = importlib.util.module_from_spec(spec)
        setattr(sys.modules[parent], name, sys.modules[path])
    namespace = vars(sys.modules[path])
    for name, entry in members(path).items():
        if name in BY_HAND:
            namespace[name] = BY_HAND[name]
        elif entry == "numpy":
            if name in vars(library := np.linalg if path == "cupy.linalg" else np):
                namespace[name] = getattr(library, name)
        elif "ufunc" in entry:
            namespace[name] = ufunc_at(entry["home"])
        elif entry != "other" and name not in NOT_MODELLED:
            namespace[name] = _function(f"{path}.{name}", name, **entry)


for _name, _entry in members("ndarray").items():
    modelled = hasattr(np.ndarray, _name) and _name not in NOT_MODELLED
    if modelled and _entry != "other" and not hasattr(ndarray, _name):
        setattr(ndarray, _name, _function(f"ndarray.{_name}", _name, **_entry))
