"""`jit`: keeps, for each signature of a function, the paths that calls have taken through it."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from ..containers import map_leaves
from ..library.cupy_functions import connect as connect_cupy
from ..operators.boundary import positions
from ..operators.calling import call_user
from ..tracer import active_traces
from ..wrappers import FunctionLike, require_function
from .arguments import Arguments, Uncompilable, flat_signature, own_copy
from .graph import FailedInside, GuardFailed

if TYPE_CHECKING:
    from .paths import Path

MAX_PATHS = 6  # for one signature; a function that takes more runs uncompiled
MAX_SIGNATURES = 64  # beyond that, the oldest is forgotten

_reported_build_failures: set[str] = set()


def jit(
    f: Callable[..., Any], static_argnums: int | Sequence[int] = (), *, frozen: bool = True
) -> Jitted:
    """``f``, compiled on its first call for each combination of shapes, dtypes and static arguments.

    What ``f`` reads from elsewhere than its arguments is frozen, random draws included. If a global,
    closure variable, attribute or array among that changes, one warning names it. With
    ``frozen=False``, ``f`` is compiled again instead. Python's own loops and branches are compiled as
    such, and may depend on the data.

    >>> from fwdgrad import deriv
    >>> print(jit(deriv(lambda x: x**3))(2.0))
    12.0
    """
    return Jitted(f, static_argnums, frozen)


def _compiler() -> ModuleType:
    """A program that never calls `jit` does not load it."""
    from . import attempts

    return attempts


class Jitted(FunctionLike):
    def __init__(
        self, f: Callable[..., Any], static_argnums: int | Sequence[int], frozen: bool = True
    ) -> None:
        require_function(f, "jit")
        functools.update_wrapper(self, f, updated=())
        self._f = self._uncompiled_function = f
        self._static = (
            (static_argnums,) if isinstance(static_argnums, int) else tuple(static_argnums)
        )
        self._paths: dict[Any, list[Path] | str] = {}  # or why the signature runs uncompiled
        self._is_frozen, self._warned, self._warned_of_change = frozen, False, False
        _compiler()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        signature = None if kwargs or self._static else flat_signature(args)
        paths = self._paths.get(signature)
        if type(paths) is not list or active_traces.get() or self._is_outdated(paths[0], 3):
            return self._run(args, kwargs)[0]
        try:  # the usual call: plain arrays and numbers, which take the path of the last call
            return paths[0](args)
        except GuardFailed as error:
            failed = paths[0], type(error)
        return self._run(args, kwargs, failed)[0]

    def source(self, /, *args: Any, **kwargs: Any) -> str:
        """The C or CUDA code for the path that these arguments take."""
        path = self._run(args, kwargs)[1]
        if isinstance(path, str):
            raise ValueError(f"There is no source: the function runs uncompiled, since {path}.")
        return path.source

    def __reduce__(self) -> Any:
        return Jitted, (self._f, self._static, self._is_frozen)  # without the compiled code

    def _run(
        self,
        args: Sequence[Any],
        kwargs: dict[str, Any],
        failed: tuple[Path, type[GuardFailed]] | None = None,
    ) -> tuple[Any, Path | str]:
        if active_traces.get():
            return self._uncompiled(args, kwargs), "it is called inside another operator"
        connect_cupy()
        try:
            call = Arguments(args, kwargs, self._static)
        except Uncompilable as error:
            reason = str(error)
            if reason:
                self._warn(f"uncompiled, since {reason}")
            return self._uncompiled(args, kwargs), reason or "it is called on traced values"
        paths = self._paths.get(call.signature, [])
        if isinstance(paths, str):
            return self._uncompiled(args, kwargs), paths
        may_stage, paths = True, [path for path in paths if not self._is_outdated(path, 4)]
        for path in paths:
            try:
                if failed and path is failed[0]:
                    raise failed[1]
                result = path(call.inputs)
            except FailedInside:
                if path.is_long:  # to unroll it would be in vain
                    result = self._uncompiled(args, kwargs)
                    self._warn(f"uncompiled for some arguments, since {path.why_it_fails}")
                    return result, path
                may_stage = False
            except GuardFailed:
                continue
            else:
                if path is not paths[0]:
                    self._paths[call.signature] = [path, *[p for p in paths if p is not path]]
                return result, path
        attempts = _compiler()
        result = attempts.NO_RESULT
        outcome: Path | str = f"it takes more than {MAX_PATHS} paths, depending on the data"
        if len(paths) < MAX_PATHS:
            result, outcome = attempts.Attempts(self._f, call, (self._f, args, kwargs)).record(
                may_stage
            )
        elif paths[0].last_unrolled:
            outcome = f"{outcome}: {paths[0].last_unrolled}"
        if result is attempts.NO_RESULT:
            result = self._uncompiled(args, kwargs)
        self._remember(call.signature, paths, outcome)
        return result, outcome

    def _is_outdated(self, path: Path, stacklevel: int) -> bool:
        """A frozen function never is. It only warns."""
        if path.frozen is None or not (name := path.frozen.changed(not self._is_frozen)):
            return False
        if not self._is_frozen:
            return True
        path.frozen = None
        if not self._warned_of_change:
            self._warned_of_change = True
            message = (
                f"{name} has changed since fwdgrad.jit recorded "
                f"{getattr(self, '__name__', 'the function')}, which goes on with the old value. Pass "
                "it as an argument, or use jit(f, frozen=False) to compile again after each change."
            )
            warnings.warn(message, RuntimeWarning, stacklevel=stacklevel)
        return False

    def _remember(self, signature: Any, paths: list[Path], outcome: Path | str) -> None:
        self._paths[signature] = outcome if isinstance(outcome, str) else [outcome, *paths]
        for oldest in list(self._paths)[:-MAX_SIGNATURES]:
            self._paths.pop(oldest, None)
        if isinstance(outcome, str):
            self._warn(f"uncompiled, since {outcome}")
        elif outcome.slow_loop:
            self._warn(f"after a slow recording, since {outcome.slow_loop}")
        elif outcome.build_failure and not _reported_build_failures:
            _reported_build_failures.add(outcome.build_failure)
            message = f"fwdgrad.jit replays with NumPy, which is slower: {outcome.build_failure}."
            warnings.warn(message, RuntimeWarning, stacklevel=4)

    def _warn(self, how: str) -> None:
        if not self._warned:
            self._warned = True
            name = getattr(self, "__name__", "the function")
            message = f"fwdgrad.jit runs {name} {how}."
            warnings.warn(message, RuntimeWarning, stacklevel=5)

    def _uncompiled(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if active_traces.get():
            return call_user(self._f, args, kwargs)
        static = positions(self._static, len(args), "static_argnums")
        args = [arg if i in static else map_leaves(own_copy, arg) for i, arg in enumerate(args)]
        return self._f(*args, **map_leaves(own_copy, kwargs))
