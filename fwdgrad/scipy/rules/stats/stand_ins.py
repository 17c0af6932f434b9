"""Stand-ins for the distributions of `scipy.stats`, frozen or not, and for their methods."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

from fwdgrad.containers import map_leaves
from fwdgrad.dropin.functions import Function, StandIn, substitute_for
from fwdgrad.mutable.handles import Arguments, Keywords, boxes_in, is_plain, opened, wrapped
from fwdgrad.numpy.numpy_wrapper import asarray, call_opaque
from fwdgrad.tracer import active_traces, is_differentiated, peek

from ..refusals import call_or_refuse, constants
from . import multivariate, univariate
from .families import FAMILIES

_UNIVARIATE = stats.rv_continuous, stats.rv_discrete
_NORMAL, _DIRICHLET = type(stats.multivariate_normal), type(stats.dirichlet)
# SciPy has no public names for the base classes of the multivariate distributions.
_GENERATORS: Any = *_UNIVARIATE, _NORMAL.__base__
_FROZEN: Any = stats.distributions.rv_frozen, type(stats.dirichlet([1, 1])).__base__
# These take at most a point before the parameters, and draw nothing, so `jit` can record them.
_RECORDED = """pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf interval median mean var std
    entropy""".split()
_FIX = "Write it with scipy.special"


def _boxes(args: Arguments, kwargs: Keywords) -> list[Any]:
    return boxes_in((*args, *kwargs.values()))


def _is_traced(args: Arguments, kwargs: Keywords) -> bool:
    return not all(map(is_plain, _boxes(args, kwargs)))


def _title(distribution: Any) -> str:
    """Its name, which is the same whether it is frozen or not."""
    name = type(getattr(distribution, "dist", distribution)).__name__
    return f"scipy.stats.{name.removesuffix('_gen').removesuffix('_frozen')}"


def _call_underived(distribution: Any, name: str, args: Arguments, kwargs: Keywords) -> Any:
    what = f"{_title(distribution)}.{name}"
    return call_or_refuse(getattr(distribution, name), args, kwargs, what, _FIX)


def _call_traced(distribution: Any, name: str, args: Arguments, kwargs: Keywords) -> Any:
    args, kwargs = map_leaves(opened, (tuple(args), kwargs))
    rules = univariate if isinstance(distribution, _UNIVARIATE) else multivariate
    if definition := rules.definition_of(distribution, name):
        return wrapped(definition(*args, **kwargs))
    if name in _RECORDED and not any(map(is_differentiated, _boxes(args, kwargs))):
        return wrapped(call_opaque(getattr(distribution, name), args, kwargs))
    return _call_underived(distribution, name, args, kwargs)


class _WithMethods(StandIn):
    """Its public methods go through `_call`."""

    _call: Callable[..., Any]

    def __getattr__(self, name: str) -> Any:
        member = super().__getattr__(name)
        if type(member) is not types.MethodType or name.startswith("_"):
            return member
        return Function(member, functools.partial(self._call, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._original, name, value)


class Distribution(_WithMethods, Function):
    """Such as ``stats.norm``. Calling it freezes it."""

    def __init__(self, original: Any) -> None:
        super().__init__(original, functools.partial(self._call, "freeze"))

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        original, is_traced = self._original, _is_traced(args, kwargs)
        if name == "freeze" and is_traced and _has_rules(original):
            return TracedFrozen(original, args, kwargs)
        if name == "freeze":
            return Frozen(call_or_refuse(original, args, kwargs, _title(original), _FIX))
        if is_traced:
            return _call_traced(original, name, args, kwargs)
        return _call_underived(original, name, args, kwargs)


class Frozen(_WithMethods):
    """Such as ``stats.norm(1, 2)``. A call on a traced point goes to the distribution itself."""

    _traced: Any = ()  # the parameters, if any is traced

    def __getattr__(self, name: str) -> Any:
        member = super().__getattr__(name)
        return Distribution(member) if name == "dist" else member

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A copy that is made under a trace has to take traced points too."""
        if active_traces.get():
            return Frozen, (self._original,)
        return super().__reduce_ex__(protocol)

    def _parameters(self) -> tuple[Arguments, Keywords]:
        frozen = self._original
        if hasattr(frozen, "kwds"):
            return frozen.args, frozen.kwds
        if hasattr(frozen, "cov_object"):
            return (frozen.mean, frozen.cov_object), {}
        return (frozen.alpha,), {}

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if _is_traced(args, kwargs):
            return self._call_unfrozen(name, *args, **kwargs)
        return _call_underived(self._original, name, args, kwargs)

    def _call_unfrozen(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        method = getattr(self._original, name)
        if hasattr(self._original, "kwds"):
            distribution, can_forward = self._original.dist, name in (*_RECORDED, "rvs")
        else:
            distribution = self._original._dist
            can_forward = multivariate.definition_of(distribution, name) is not None
        if not can_forward:
            constants(f"{_title(distribution)}.{name}", _FIX, self._traced)
            return _call_underived(self._original, name, args, kwargs)
        given = dict(inspect.signature(method).bind(*args, **kwargs).arguments)
        point = [given.pop(key) for key in ("x", "k", "q", "confidence") if key in given]
        parameters, named = self._parameters()
        if name == "entropy" and type(distribution) is _NORMAL:
            parameters = parameters[:2]  # it has no allow_singular
        return _call_traced(distribution, name, (*point, *parameters), named | given)


class TracedFrozen(Frozen):
    """One with traced parameters. SciPy's own object only checks them, and knows the methods."""

    def __init__(self, distribution: Any, args: Arguments, kwargs: Keywords) -> None:
        bare_args, bare_kwargs = map_leaves(lambda x: peek(opened(x)), (args, kwargs))
        super().__init__(distribution(*bare_args, **bare_kwargs))
        self._made_from = distribution, args, kwargs
        if isinstance(distribution, _UNIVARIATE):
            self._traced, self._attributes = (args, kwargs), {"args": args, "kwds": kwargs}
            return
        given = inspect.signature(distribution).bind(*args, **kwargs).arguments
        given = map_leaves(lambda x: x.copy() if type(x) is np.ndarray else opened(x), given)
        if type(distribution) is _DIRICHLET:
            self._traced = (given["alpha"],), {}
            self._attributes = {"alpha": wrapped(asarray(given["alpha"]))}
            return
        mean, cov = given.get("mean"), given.get("cov", 1)
        self._traced = (mean, cov, given.get("allow_singular", False)), {}
        self._attributes = {"cov": wrapped(multivariate.covariance_matrix(mean, cov))}
        if mean is not None:
            self._attributes["mean"] = wrapped(np.ravel(asarray(mean)))

    def __getattr__(self, name: str) -> Any:
        if name in vars(self).get("_attributes", ()):
            return self._attributes[name]
        if name == "cov_object":
            constants("the cov_object of a multivariate_normal", _FIX, self._traced)
        member = super().__getattr__(name)
        # Even outside a trace, as in a thread that f has started, its methods are not SciPy's.
        return functools.partial(self._call_unfrozen, name) if type(member) is Function else member

    def __reduce_ex__(self, protocol: Any) -> Any:
        return TracedFrozen, self._made_from

    def _parameters(self) -> tuple[Arguments, Keywords]:
        return self._traced


def _has_rules(distribution: Any) -> bool:
    if isinstance(distribution, _UNIVARIATE):
        return univariate.definition_of(distribution, "cdf") is not None
    return type(distribution) in (_NORMAL, _DIRICHLET)


def distribution_like(value: Any) -> Any:
    """The stand-in for one of SciPy's distributions or for a bound method of one, or else None."""
    if type(value) is types.MethodType:
        owner = distribution_like(value.__self__)
        is_public = not value.__name__.startswith("_")
        return getattr(owner, value.__name__, None) if owner is not None and is_public else None
    if not type(value).__module__.startswith("scipy.stats"):
        return None  # the user's subclass has formulas of its own
    if issubclass(type(value), _GENERATORS):
        return Distribution(value)
    return Frozen(value) if issubclass(type(value), _FROZEN) else None


for _name in (*FAMILIES, "multivariate_normal", "dirichlet"):
    substitute_for(getattr(stats, _name))(Distribution(getattr(stats, _name)))
