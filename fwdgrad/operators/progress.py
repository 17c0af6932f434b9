"""A progress bar over the columns of a Jacobian."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Any

from .chunks import Chunk

_PATIENCE = 2.0  # seconds


def _is_watched() -> bool:
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    return hasattr(shell, "kernel") or bool(sys.stderr and sys.stderr.isatty())


def with_progress(chunks: Iterator[Chunk], total: int, wanted: bool | None) -> Iterator[Chunk]:
    """Unless it is ``wanted``, the bar appears only once the work is slow and someone may see it."""
    began, done = time.monotonic(), 0
    bar = _bar(total, 0) if wanted else None
    try:
        for chunk in chunks:
            done += chunk.size
            if bar is not None:
                bar.update(chunk.size)
            elif wanted is None and done < total and time.monotonic() - began > _PATIENCE:
                bar, wanted = _bar(total, done) if _is_watched() else None, False
            yield chunk
    finally:
        if bar is not None:
            bar.close()


def _bar(total: int, done: int) -> Any:
    from tqdm.auto import tqdm

    return tqdm(total=total, initial=done, desc="jacfwd", unit="column")
