"""The methods of the distributions of `scipy.stats`, frozen or not."""

from __future__ import annotations

import functools
import types
from typing import Any, SupportsIndex

import numpy as np
from scipy import stats

from fwdgrad.containers import map_leaves
from fwdgrad.library.numpy_calls import choose_for_library
from fwdgrad.library.stand_ins import StandIn
from fwdgrad.mutable.opening import boxes_in, opened, wrapped
from fwdgrad.numpy.numpy_wrapper import asarray, call_opaque
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rewriting.choosers import chooses_for, class_member
from fwdgrad.rewriting.contents import are_inert
from fwdgrad.rewriting.unfollowed import call_seen
from fwdgrad.rule_types import Arguments, Function, Keywords
from fwdgrad.tracer import is_differentiated, peek

from ..refusals import call_or_refuse, constants
from . import multivariate, univariate

_UNIVARIATE = stats.rv_continuous, stats.rv_discrete
_NORMAL, _DIRICHLET = type(stats.multivariate_normal), type(stats.dirichlet)
# SciPy has no public names for the base classes of the multivariate distributions.
_GENERATORS: Any = *_UNIVARIATE, _NORMAL.__base__
_FROZEN: Any = stats.distributions.rv_frozen, type(stats.dirichlet([1, 1])).__base__
# These take at most a point before the parameters, and draw nothing, so `jit` can record them.
_RECORDED = """pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf interval median mean var std
    entropy""".split()
_PARAMETERS = {"args", "kwds", "mean", "cov_object", "alpha"}  # of a frozen one
_FIX = "Write it with scipy.special"


def _boxes(args: Arguments, kwargs: Keywords) -> list[Any]:
    return boxes_in((*args, *kwargs.values()))


def _title(distribution: object) -> str:
    """Its name, which is the same whether it is frozen or not."""
    name = type(getattr(distribution, "dist", distribution)).__name__
    return f"scipy.stats.{name.removesuffix('_gen').removesuffix('_frozen')}"


def _call_underived(distribution: object, name: str, args: Arguments, kwargs: Keywords) -> Any:
    what = f"{_title(distribution)}.{name}"
    return call_or_refuse(getattr(distribution, name), args, kwargs, what, _FIX)


def _call_traced(distribution: object, name: str, args: Arguments, kwargs: Keywords) -> Any:
    args, kwargs = map_leaves(opened, (tuple(args), kwargs))
    rules = univariate if isinstance(distribution, _UNIVARIATE) else multivariate
    if definition := rules.definition_of(distribution, name):
        return wrapped(definition(*args, **kwargs))
    if name in _RECORDED and not any(map(is_differentiated, _boxes(args, kwargs))):
        return wrapped(call_opaque(getattr(distribution, name), args, kwargs))
    return _call_underived(distribution, name, args, kwargs)


def _call_method(name: str, distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    if isinstance(distribution, _FROZEN):
        return Frozen(distribution)._call_unfrozen(name, *args, **kwargs)
    if name not in ("__call__", "freeze"):
        call = _call_traced if _boxes(args, kwargs) else _call_underived
        return call(distribution, name, args, kwargs)
    if _boxes(args, kwargs) and _has_rules(distribution):
        return TracedFrozen(distribution, args, kwargs)
    return call_or_refuse(distribution, args, kwargs, _title(distribution), _FIX)


@chooses_for("scipy.stats")
def _choose(f: Function, args: tuple[object, ...]) -> Function:
    """A subclass of the user's has formulas of its own, so it is followed."""
    name, kind = getattr(f, "__name__", "_"), type(args[0] if args else None)
    is_public = not name.startswith("_") or name == "__call__"
    is_scipys = issubclass(kind, _GENERATORS + _FROZEN) and kind.__module__.startswith(
        "scipy.stats"
    )
    if not (is_public and is_scipys and class_member(kind, name) is f):
        return choose_for_library(f, args)
    held = [x for key, x in vars(args[0]).items() if key in _PARAMETERS]
    return f if are_inert([*held, *args[1:]]) else functools.partial(call_seen, _call_method, name)


class Frozen(StandIn):
    """Such as ``stats.norm(1, 2)``. A call on a traced point goes to the distribution itself."""

    _traced: Any = ()  # the parameters, if any is traced

    def _parameters(self) -> tuple[Arguments, Keywords]:
        frozen = self._original
        if hasattr(frozen, "kwds"):
            return frozen.args, frozen.kwds
        if hasattr(frozen, "cov_object"):
            return (frozen.mean, frozen.cov_object), {}
        return (frozen.alpha,), {}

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
        given = Parameters(method).by_name(args, kwargs)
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
        given = Parameters(distribution).by_name(args, kwargs)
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
        is_method = type(member) is types.MethodType and not name.startswith("_")
        return functools.partial(self._call_unfrozen, name) if is_method else member

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("_"):
            super().__setattr__(name, value)
        else:
            setattr(self._original, name, value)

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        return TracedFrozen, self._made_from

    def _parameters(self) -> tuple[Arguments, Keywords]:
        return self._traced


def _has_rules(distribution: object) -> bool:
    if isinstance(distribution, _UNIVARIATE):
        return univariate.definition_of(distribution, "cdf") is not None
    return type(distribution) in (_NORMAL, _DIRICHLET)
