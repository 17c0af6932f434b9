"""Functions that look at their callers. To them, the frames that following adds do not exist."""

from __future__ import annotations

import functools
import sys
import warnings
from collections.abc import Mapping
from types import CodeType, FrameType
from typing import Any

from ..mutable.text import has_printed, numbers_in, refuse_printed
from ..rewriting.choosers import chooses_for
from ..rewriting.copies import rewritten_code
from ..rule_types import Function
from ..user_code import is_added_frame


def _real_depth(depth: int) -> int:
    """How far above the caller of this function the frame is that the user counts as ``depth``."""
    frame: FrameType | None = sys._getframe(1)
    real = 0
    while frame is not None and (depth > 0 or is_added_frame(frame)):
        depth -= not is_added_frame(frame)
        frame, real = frame.f_back, real + 1
    return real + depth


def _warn(
    message: str | Warning,
    category: type[Warning] | None = None,
    stacklevel: int = 1,
    *args: object,
    **kwargs: object,
) -> None:
    warnings.warn(message, category, _real_depth(max(stacklevel, 1) - 1) + 1, *args, **kwargs)


def _getframe(depth: int = 0, /) -> FrameType:
    return sys._getframe(_real_depth(depth))


chooses_for(warnings.warn)(lambda f, args: _warn)
chooses_for(sys._getframe)(lambda f, args: _getframe)


@functools.lru_cache(maxsize=256)  # so that a formula in a loop is rewritten once
def _compiled(source: str | bytes, mode: str, flags: int) -> CodeType:
    source = source.lstrip() if mode == "eval" else source
    return compile(source, "<string>", mode, flags, dont_inherit=True)


def _run_code(
    run: Function,
    source: object,
    /,
    globals: dict[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    **options: object,
) -> Any:
    """`eval` or `exec`, which use the names and the ``__future__`` imports of their caller."""
    frame = sys._getframe(_real_depth(0))
    if isinstance(source, str | bytes):
        if has_printed():
            refuse_printed(numbers_in(str(source)))
        source = _compiled(source, run.__name__, frame.f_code.co_flags & _POSTPONES_ANNOTATIONS)
    if globals is None:
        globals, locals = frame.f_globals, frame.f_locals if locals is None else locals
    code = rewritten_code(source)[0] if isinstance(source, CodeType) else source
    return run(code, globals, locals, **options)


_POSTPONES_ANNOTATIONS = annotations.compiler_flag
chooses_for(eval, exec)(lambda f, args: functools.partial(_run_code, f))
