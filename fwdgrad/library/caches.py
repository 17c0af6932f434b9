"""`functools.lru_cache`, whose function is called by compiled code, and which must not keep a handle.

The real cache serves as long as nothing traced is involved. From then until the outermost call
ends, a twin does, whose function is followed and whose keys tell traced values apart.
"""

from __future__ import annotations

import functools
from typing import Any

from ..checked import holds_box
from ..containers import with_leaves_replaced
from ..errors import DifferentiationError
from ..mutable.handles import HANDLES
from ..mutable.opening import CONSTANT_TYPES, seen_inside
from ..mutable.scopes import is_unseen
from ..rewriting.calls import call
from ..rewriting.choosers import chooses_for
from ..rewriting.learning import learn, until_forgotten
from ..rewriting.reach import reaches_shadow
from ..rewriting.unfollowed import checking_text
from ..rule_types import Arguments, Function, Keywords

_Cache = type(functools.cache(len))

_twins: dict[Any, Any] = {}
_reach_traced_values: dict[Any, bool] = {}  # in another way than by their arguments


class _Key:
    """Equal values may have different tangents, so a traced one matches only itself."""

    def __init__(self, handle: object) -> None:
        self.handle = handle

    def __hash__(self) -> int:
        return id(self.handle)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Key and other.handle is self.handle


def _call_twin(cached: Any, args: Arguments, kwargs: Keywords) -> Any:
    def compute(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = with_leaves_replaced(
            lambda x: x.handle if type(x) is _Key else x, (args, kwargs), CONSTANT_TYPES
        )
        return call(cached.__wrapped__, *args, **kwargs)

    twin = _twins.get(cached) or learn(
        _twins, cached, functools.lru_cache(**cached.cache_parameters())(compute)
    )
    args, kwargs = with_leaves_replaced(
        lambda x: _Key(x) if type(x) in HANDLES else x, (args, kwargs), CONSTANT_TYPES
    )
    return twin(*args, **kwargs)


def _call_cached(cached: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_constant = CONSTANT_TYPES.issuperset(map(type, args)) and not kwargs
    if cached in _reach_traced_values or (
        not is_constant and holds_box(seen_inside((args, kwargs)))
    ):
        return _call_twin(cached, *seen_inside((args, kwargs)))
    misses, token = cached.cache_info().misses, is_unseen.set(True)
    try:
        result = checking_text(cached, args)(*args, **kwargs)
        if cached.cache_info().misses == misses:
            return result
        if not reaches_shadow([cached.__wrapped__, args, kwargs], reads_all=False):
            if holds_box(result):
                until_forgotten(cached.cache_clear)
            return result
        cached.cache_clear()
    except DifferentiationError:
        pass
    finally:
        is_unseen.reset(token)
    learn(_reach_traced_values, cached, True)
    return _call_twin(cached, args, kwargs)


@chooses_for("functools._lru_cache_wrapper")
def _choose(f: Function, args: tuple[object, ...]) -> Function:
    if f is _Cache.cache_clear and args:
        _twins.pop(args[0], None)
    return functools.partial(_call_cached, f) if type(f) is _Cache else f
