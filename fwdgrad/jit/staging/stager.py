"""The watcher of a recording, which gives each function its staged code and sees each call."""

from __future__ import annotations

import contextlib
import dis
import functools
import operator
import sys
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType

from ...definitions import ON_DEMAND
from ...rewriting import copies
from ...rewriting.calls import PASSING_ON, choose_copy, chooser_of
from ...rewriting.code import rewritten
from ...rewriting.unfollowed import choose_original
from ...rule_types import Function, Value
from ...tracer import active_traces
from ..control.taped import ControlTrace
from ..control.tracing import Restart, Unstageable
from . import calls, hooks, library, spans, statements, subscripts
from .journal import cell_place, item_place
from .parts import Parts
from .transform import transformed

_OURS = {module.__name__ for module in (statements, spans, subscripts)}
_SEEN_ANYWAY = dict, range, id, operator.is_, operator.is_not
_HOOKS = hooks.watched(copies.hook, False)


class Staged:
    """The watched code for a code object, and the variables outside it that it may set."""

    _known: dict[int, Staged] = {}  # noqa: RUF012  # by the id of that object, which removes its entry

    def __init__(self, function: FunctionType, is_library: bool) -> None:
        original, key = function.__code__, id(function.__code__)
        self._alive = weakref.ref(original, lambda _, known=self._known: known.pop(key, None))  # type: ignore[misc]
        steps = list(dis.get_instructions(original))
        stores = {
            (x.opname.partition("_")[2], x.argval)
            for x in steps
            if x.opname.startswith(("STORE_", "DELETE_"))
        }
        self.cells = [i for i, name in enumerate(original.co_freevars) if ("DEREF", name) in stores]
        self.globals = [name for kind, name in stores if kind == "GLOBAL"]
        has_flow = any(
            x.opcode in dis.hasjrel or x.opname == "UNARY_NOT" or isinstance(x.argval, CodeType)
            for x in steps
        )
        package = str(function.__globals__.get("__name__")).partition(".")[0]
        keeps_books = is_library or package in sys.stdlib_module_names or package in ON_DEMAND
        is_wanted = has_flow and not keeps_books
        code = (transformed(function, statements) if is_wanted else None) or original
        usual = copies.hooks_for(function, is_library)
        self.code = rewritten(code, hooks.watched(usual, is_library), is_watched=True)

    @classmethod
    def of(cls, function: FunctionType, is_library: bool) -> Staged:
        if (key := id(function.__code__)) not in cls._known:
            cls._known[key] = Staged(function, is_library)
        return cls._known[key]


class StagerTrace(ControlTrace):
    stager: Stager | None = None

    def returning(self, result: Value) -> None:
        if self.stager is not None and self.stager.lists.converted:
            self.stager.lists.expand_those_in_use(len(active_traces.get()))


class Stager(Parts):
    def __init__(self, trace: StagerTrace) -> None:
        super().__init__(trace)
        trace.stager = self
        copies.hot_copies.clear()

    def finish(self) -> None:
        """The function has returned."""
        if self.trace.problem is not None:
            raise self.trace.problem
        self.close()
        self.aliases.check_none_is_left()

    @contextlib.contextmanager
    def undoing_on_failure(self) -> Iterator[None]:
        """An error may be due to staging, so Python itself has to meet it, from the same state."""
        try:
            yield
        except (Exception, Restart, Unstageable) as error:
            is_suspect = self.trace.has_regions or isinstance(error, NameError | RecursionError)
            if isinstance(error, Exception) and not is_suspect:
                raise
            self.trace.abandon()
            self.journal.frames[0].undo()
            raise Restart(
                f"it raises {error!r}" if isinstance(error, Exception) else str(error)
            ) from None

    def code_for(self, function: FunctionType, is_library: bool) -> CodeType:
        try:
            staged = Staged.of(function, is_library)
        except RecursionError:
            raise
        except Exception:
            self.trace.cannot_stage(f"{function.__qualname__} cannot be rewritten", Restart)
        for i in staged.cells:
            self.journal.note(cell_place(function.__closure__[i]))  # type: ignore[index]
        for name in staged.globals:
            self.journal.note(item_place(function.__globals__, name))
        return staged.code

    def callee(self, f: Value, args: tuple[Value, ...]) -> Function | None:
        if type(f) is MethodType or (self.is_idle and type(f) is not FunctionType):
            return None
        if type(f) is FunctionType:
            if (module := f.__globals__.get("__name__")) in _OURS:
                return f
            if module == library.__name__:
                return copies.copy_of(f)
        if f is statements.Sum:
            return f
        chooser = chooser_of(f)
        if chooser in PASSING_ON or (chooser is choose_copy and type(f) is FunctionType):
            return chooser(f, args)
        if chooser is choose_original and not any(f is x for x in _SEEN_ANYWAY):
            return f
        return functools.partial(calls.run, self, f)

    def ask(self, step: str, *operands: Value) -> Value:
        return _HOOKS(step, "").ask(*operands)
