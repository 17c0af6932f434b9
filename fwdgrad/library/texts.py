"""Printing and logging traced values, and reading numbers from files that may hold such text."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from ..containers import leaves_of
from ..definitions import Chooser
from ..mutable.opening import CONSTANT_TYPES
from ..mutable.text import has_printed, printed, refuse_printed
from ..numpy.devices import download
from ..rewriting.calls import choose_copy
from ..rewriting.choosers import chooses_for
from ..rewriting.protocols import Shown, shown, with_plain_values
from ..rewriting.unfollowed import checking_text, choose_standard, runs_as_is
from ..rule_types import Function
from ..tracer import true_value
from .numpy_calls import choose_for_library

_LOGGING = {"debug", "info", "warning", "error", "exception", "critical", "log"}


def _show(f: Function, /, *args: object, **kwargs: object) -> Any:
    named = kwargs if f is print else {name: shown(x) for name, x in kwargs.items()}
    return f(*map(shown, args), **named)


def _fill(f: Function, template: str, /, *args: object, **kwargs: object) -> str:
    return f(template, *map(Shown, args), **{name: Shown(x) for name, x in kwargs.items()})


@chooses_for(str, repr, ascii, format, print, str.format, str.format_map)
def _choose_shown(f: Function, args: tuple[object, ...]) -> Function:
    if CONSTANT_TYPES.issuperset(map(type, args)):
        return f
    return functools.partial(_fill if f in (str.format, str.format_map) else _show, f)


def _write_plain(f: Function, /, *args: object, **kwargs: object) -> Any:
    traced: list[Any] = []
    args, kwargs = with_plain_values((args, kwargs), traced)
    for box in traced:
        printed(repr(np.asarray(download(true_value(box))).tolist()), [box])
    if f.__name__ in _LOGGING:
        kwargs = kwargs | {"stacklevel": kwargs.get("stacklevel", 1) + 1}  # past this frame
    return f(*args, **kwargs)


@chooses_for("logging json pprint _csv csv")
def _choose_writer(f: Function, args: tuple[object, ...]) -> Function:
    """These check the type of a number, or format it with "%f"."""
    traced: list[Any] = []
    with_plain_values(args, traced)
    return functools.partial(_write_plain, f) if traced else checking_text(f, args)


runs_as_is.add(_choose_writer)


def _read(reader: Function, /, *args: object, **kwargs: object) -> Any:
    result = reader(*args, **kwargs)
    for leaf in leaves_of(result):
        for part in [leaf[name] for name in leaf] if hasattr(leaf, "columns") else [leaf]:
            if (numbers := np.asarray(part)).dtype.kind == "f":
                refuse_printed(map(str, np.abs(numbers).ravel()))
    return result


def _def_readers(choose_otherwise: Chooser, *targets: object) -> None:
    @chooses_for(*targets)
    def choose(f: Function, args: tuple[object, ...]) -> Function:
        reader = choose_otherwise(f, args)
        return functools.partial(_read, reader) if has_printed() else reader


_def_readers(choose_for_library, np.loadtxt, np.genfromtxt, np.fromfile)
_def_readers(choose_standard, "json.load")
_def_readers(choose_copy, "pandas.io.parsers.readers._read")
