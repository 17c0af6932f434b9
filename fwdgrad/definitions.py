"""The one table: what each function of Python, NumPy, SciPy and CuPy does with traced values.

Python code that works as it is has no entry. It is followed, which is the default.
"""

from __future__ import annotations

import enum
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType
from typing import TypeAlias

from .errors import DifferentiationError
from .names import dotted_name
from .rule_types import Function, JVPRule, Value
from .tracer import Primitive

# Given a callable and the values of its arguments, it returns what to call in its place.
Chooser: TypeAlias = Callable[[Value, tuple[Value, ...]], Function]


class Kind(enum.Enum):
    FOLLOWED = "the library's own Python code runs, although NumPy hands the call to a traced value"
    RULE = "a primitive with a tangent rule of its own"
    LINEAR = "it only moves data, or is linear"
    COMPOSITE = "a few lines of other functions"
    CONSTANT = "its result has no derivative"
    REFUSED = "it raises if an argument has a derivative"


@dataclass(eq=False, slots=True)
class Definition:
    """A call passes down through up to four stages. One that is None hands it on to the next."""

    function: object
    declared_kind: Kind | None = None
    reason: str = ""  # why it is refused

    choose: Chooser | None = None  # in rewritten code, where a callback may lead to traced values
    on_handles: Function | None = None  # on the values that the user sees, to write or give views
    on_boxes: Function | None = None  # on the values of the engine, as a composite does
    primitive: Primitive | None = None

    @property
    def kind(self) -> Kind | None:
        """None for one of Python's own functions that only has to see the user's code followed."""
        if self.primitive is None or (rule := self.primitive.rules.jvp) is None:
            return self.declared_kind
        if rule.form == "constant":
            return Kind.CONSTANT
        return Kind.LINEAR if self.primitive.rules.linearity else Kind.RULE

    @property
    def takes_traced_values(self) -> bool:
        return bool(self.on_handles or self.on_boxes or self.primitive)


# By id, since a callable need not be hashable. An entry keeps its function alive, and so that id.
table: dict[int, Definition] = {}
_NO_DEFINITION = Definition(None)

# Parts of the libraries are slow to import, so we define a part once the user turns to it.
ON_DEMAND = {
    "numpy.polynomial": "fwdgrad.library.polynomial_series",
    "numpy.random": "fwdgrad.library.random",
    "pandas": "fwdgrad.labelled.pandas",
    "xarray": "fwdgrad.labelled.xarray",
    "builtins.SuperLU": "fwdgrad.scipy.rules.sparse",
} | {
    f"scipy.{part}": f"fwdgrad.scipy.rules.{part}"
    for part in """fft integrate interpolate linalg ndimage optimize signal sparse spatial special
        stats""".split()
}


def load_definitions(name: str) -> None:
    """For a name such as ``scipy.linalg._basic.solve``, those of that part of the library."""
    parts = name.split(".")
    if module := ON_DEMAND.get(parts[0]) or ON_DEMAND.get(".".join(parts[:2])):
        importlib.import_module(module)


def definition_of(function: object) -> Definition:
    """The entry of a function. If it has none, all stages of the result are None."""
    if (definition := table.get(id(function))) is None:
        load_definitions(dotted_name(function))
        if type(function) is FunctionType:  # SciPy's decorators are from another of its parts
            load_definitions(str(function.__module__))
        return table.get(id(function), _NO_DEFINITION)
    return definition


def define(
    function: object,
    kind: Kind | None = None,
    *,
    reason: str = "",
    choose: Chooser | None = None,
    on_handles: Function | None = None,
    on_boxes: Function | None = None,
) -> Definition:
    """Make the entry of a function, or give it the stage of a higher layer. None is given twice."""
    definition = table.setdefault(id(function), Definition(function))
    definition.declared_kind = definition.declared_kind or kind
    definition.reason = definition.reason or reason
    for stage, code in ("choose", choose), ("on_handles", on_handles), ("on_boxes", on_boxes):
        if code is not None:
            if getattr(definition, stage) is not None:
                raise ValueError(f"{dotted_name(function)} is defined twice.")
            setattr(definition, stage, code)
    return definition


def as_primitive(fun: Value) -> Primitive:
    """The primitive that takes the rules of ``fun``."""
    if isinstance(fun, Primitive):
        return fun
    if hasattr(type(fun), "_primitive"):  # one of the user's
        return fun._primitive
    fun = getattr(fun, "_original", fun)  # of a drop-in
    if op := definition_of(fun).primitive:
        return op
    if not (hasattr(fun, "nin") or hasattr(fun, "_implementation")):  # NumPy's two protocols
        raise DifferentiationError(
            f"{getattr(fun, '__name__', fun)} never hands its calls to fwdgrad, so a rule for "
            "it would be ignored. Wrap it in fwdgrad.extend.primitive, and use the wrapper."
        )
    op = define(fun).primitive = Primitive(fun)
    return op


def set_jvp_rule(op: Primitive, rule: JVPRule) -> None:
    """A function has one definition, so its first rule takes the place of a composite."""
    definition = table.get(id(op.fun))
    if definition and definition.primitive is op and op.rules.jvp is None:
        definition.on_boxes = None
        if definition.choose:  # it was defined on handles, and not only told how to write or view
            definition.choose = definition.on_handles = None
    op.rules.jvp = rule
