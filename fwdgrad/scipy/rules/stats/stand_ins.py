"""Which methods of the distributions of `scipy.stats` go to our definitions, frozen or not."""

from __future__ import annotations

import functools
import types
from typing import Any, SupportsIndex

import numpy as np
from scipy import stats

from fwdgrad.containers import map_leaves
from fwdgrad.errors import refusal
from fwdgrad.library.numpy_calls import call_on_arrays, choose_for_library, copy_of
from fwdgrad.library.stand_ins import StandIn
from fwdgrad.mutable.opening import boxes_in, opened, wrapped
from fwdgrad.numpy.numpy_wrapper import asarray
from fwdgrad.numpy.signatures import Parameters
from fwdgrad.rewriting.choosers import chooses_for, class_member
from fwdgrad.rewriting.contents import are_inert
from fwdgrad.rewriting.unfollowed import choose_original
from fwdgrad.rule_types import Arguments, Function, Keywords
from fwdgrad.singular.findings import quiet
from fwdgrad.tracer import peek

from ..refusals import call_or_refuse, constants
from . import multivariate, univariate

_NORMAL, _DIRICHLET = type(stats.multivariate_normal), type(stats.dirichlet)
_FROZEN = type(stats.multivariate_normal()), type(stats.dirichlet([1, 1]))
_FIX = "Write it with scipy.special"


def _boxes(args: Arguments, kwargs: Keywords) -> list[Any]:
    return boxes_in((*args, *kwargs.values()))


def _call_definition(definition: Function, /, *args: object, **kwargs: object) -> Any:
    args, kwargs = map_leaves(opened, (args, kwargs))
    return wrapped(definition(*args, **kwargs))


def _call_univariate(method: Function, distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    bound = types.MethodType(method, distribution)
    if not _boxes(args, kwargs):
        return call_or_refuse(bound, args, kwargs, f"scipy.stats.{distribution.name}", _FIX)
    return _call_definition(univariate.definition_of(bound), *args, **kwargs)


def _call_users(method: Function, distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    """To follow SciPy here is slow, since it calls `quad` inside a solver inside `quad`."""
    bound = types.MethodType(method, distribution)
    given, named = map_leaves(opened, (args, kwargs))
    if _boxes(args, kwargs) and univariate.is_plain_density(bound, given, named):
        return _call_definition(univariate.definition_of(bound), *args, **kwargs)
    return copy_of(method)(distribution, *args, **kwargs)


def _call_quietly(f: Function, /, *args: object, **kwargs: object) -> Any:
    """Freezing a distribution tests its shapes, but only to learn whether the support ends."""
    with quiet():
        return f(*args, **kwargs)


def _call_multivariate(name: str, distribution: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(distribution) in _FROZEN:
        return Frozen(distribution)._call_unfrozen(name, *args, **kwargs)
    factored = [x for x in (*args, *kwargs.values()) if isinstance(x, stats.Covariance)]
    if _boxes(args, kwargs) and are_inert(factored):
        if name == "__call__":
            return TracedFrozen(distribution, args, kwargs)
        if definition := multivariate.definition_of(distribution, name):
            return _call_definition(definition, *args, **kwargs)
    return copy_of(getattr(type(distribution), name))(distribution, *args, **kwargs)


@chooses_for("scipy.stats")
def _choose(f: Function, args: tuple[object, ...]) -> Function:
    """What has no definition is followed. That includes a frozen univariate distribution."""
    name, kind = getattr(f, "__name__", "_"), type(args[0] if args else None)
    if univariate.has_definition(f, kind):
        return f if are_inert(args[1:]) else functools.partial(call_on_arrays, _call_univariate, f)
    if univariate.may_have_definition(f, kind):
        return functools.partial(call_on_arrays, _call_users, f)
    if name == "_get_support":
        return f if are_inert(args[1:]) else functools.partial(_call_quietly, copy_of(f))
    if name in ("_ppf", "_isf") and univariate.has_definition(getattr(kind, name[1:], f), kind):
        # Other methods, such as `expect`, call these, and they are often an iteration.
        public = functools.partial(call_on_arrays, _call_univariate, getattr(kind, name[1:]))
        if class_member(kind, name) is f:
            return f if are_inert(args[1:]) else public
    is_public = not name.startswith("_") or name == "__call__"
    if kind in (_NORMAL, _DIRICHLET, *_FROZEN) and is_public and class_member(kind, name) is f:
        held = [x for key, x in vars(args[0]).items() if key in ("mean", "cov_object", "alpha")]
        if are_inert([*held, *args[1:]]):
            return f
        if kind not in _FROZEN or multivariate.definition_of(vars(args[0])["_dist"], name):
            return functools.partial(call_on_arrays, _call_multivariate, name)
    return choose_for_library(f, args)


chooses_for("scipy.stats._distribution_infrastructure.make_distribution")(choose_original)


class Frozen(StandIn):
    """A frozen multivariate normal or Dirichlet. A call goes to the distribution itself."""

    def _parameters(self) -> tuple[Arguments, Keywords]:
        frozen = self._original
        if hasattr(frozen, "cov_object"):
            return (frozen.mean, frozen.cov_object), {}
        return (frozen.alpha,), {}

    def _call_unfrozen(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        distribution = self._original._dist
        if not hasattr(distribution, name):
            raise refusal(f"{name} of a frozen distribution with traced parameters", _FIX)
        given = Parameters(getattr(self._original, name)).by_name(args, kwargs)
        point = [given.pop(key) for key in ("x", "dimensions") if key in given]
        parameters, named = self._parameters()
        if not point and type(distribution) is _NORMAL:
            parameters = parameters[:2]  # it has no allow_singular
        parameters = map_leaves(wrapped, parameters)
        return _call_multivariate(name, distribution, *point, *parameters, **named | given)


class TracedFrozen(Frozen):
    """One with traced parameters. SciPy's own object only checks them, and knows the methods."""

    def __init__(self, distribution: Any, args: Arguments, kwargs: Keywords) -> None:
        bare_args, bare_kwargs = map_leaves(lambda x: peek(opened(x)), (args, kwargs))
        super().__init__(distribution(*bare_args, **bare_kwargs))
        self._made_from = distribution, args, kwargs
        self._traced: tuple[Arguments, Keywords]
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
