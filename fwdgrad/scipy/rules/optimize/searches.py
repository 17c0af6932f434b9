"""Running one of SciPy's optimisers on plain numbers, and noting whether any had a derivative."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Mapping

import numpy as np
from scipy import optimize

from fwdgrad.library.numpy_calls import choose_for_library
from fwdgrad.numpy.signatures import Named, Parameters
from fwdgrad.observers import Observation, Observer, observing
from fwdgrad.rewriting.choosers import chooses_for
from fwdgrad.rewriting.running import followed
from fwdgrad.rule_types import Arguments, Function, Keywords, Value
from fwdgrad.tracer import Box, active_traces, peek

from ..callbacks import Watch, solver_for
from .results import as_guess

finds_optimum = solver_for("optimum", "its optimality conditions")

_RECORDS = optimize.Bounds, optimize.LinearConstraint, optimize.NonlinearConstraint
chooses_for(*[f"{kind.__module__}.{kind.__name__}" for kind in _RECORDS])(choose_for_library)

_PASSED_ON = ("args", "kwargs", "consargs", "method", "workers")


class Search(Observer):
    """One call of an optimiser. ``given`` has the user's arguments, and the defaults of the rest."""

    def __init__(self, solver: Function, args: Arguments, kwargs: Keywords) -> None:
        self.solver, self.is_traced = solver, False
        self.given = Parameters(solver).by_name(args, kwargs, defaults=True)
        self._passed = Parameters(solver).by_name(args, kwargs)
        self._watch, self._traces = Watch(self._notice_value), active_traces.get()

    def _notice_value(self, box: Box) -> None:
        self.is_traced = True

    def notice(self, step: Observation) -> None:
        """A traced value that the objective only compares counts too: it may place a wall."""
        if not self.is_traced and step.trace in self._traces:
            result = peek(step.result)
            self.is_traced = isinstance(result, bool) or getattr(result, "dtype", None) == np.bool_

    def run(self, **replaced: Value) -> Value:
        """SciPy's own result, with those arguments in the place of the user's."""
        named = self._plain_entries(self._passed) | replaced
        parameters = inspect.signature(self.solver).parameters.values()
        leading = [named.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_ONLY]
        with observing(self):
            return self.solver(*leading, **named)

    def plain(self, x: Value) -> Value:
        if isinstance(x, _RECORDS):
            record = copy.copy(x)
            vars(record).update(self._plain_entries(vars(x)))
            return record
        if type(x) is dict:
            return self._plain_entries(x)
        if type(x) in (list, tuple):
            return type(x)(map(self.plain, x))
        x = as_guess(x)
        is_matrix = hasattr(type(x), "matvec")  # a linear operator is callable, but no callback
        return x if is_matrix else self._watch.callback(x)

    def _plain_entries(self, named: Mapping[str, Value]) -> Named:
        def entry(name: str, x: Value) -> Value:
            if name == "callback" and callable(x):
                return followed(x)
            return x if name in _PASSED_ON else self.plain(x)

        return {name: entry(name, x) for name, x in named.items()}
