"""Seeded random Python programs that compute nothing useful, and log all that they do."""

import random
import textwrap

PRELUDE = """
import contextlib, dataclasses, functools, sys

log = []

def note(x):
    log.append((sys._getframe(1).f_lineno, repr(x)))
    return x

class Base:
    scale = 2
    def __init__(self, n): self.n = n
    def __repr__(self): return f"{type(self).__name__}({self.n!r})"
    def __format__(self, spec): return format(self.n, spec)
    def __add__(self, other):
        log.append("add")
        return Base(self.n + other) if isinstance(other, int) else NotImplemented
    def __radd__(self, other):
        log.append("radd")
        return Base(self.n + other) if isinstance(other, int) else NotImplemented
    def __rmul__(self, other): return NotImplemented if isinstance(other, Base) else self
    def __lt__(self, other): return self.n < other if isinstance(other, int) else NotImplemented
    def __neg__(self): return type(self)(-self.n)
    def __bool__(self): return note(self.n) % 2 == 1
    def __getitem__(self, i):
        if isinstance(i, int) and i > 1: raise IndexError(i)
        return (self.n, i)
    def __setitem__(self, i, x): log.append(("set", i, repr(x)))
    def __delitem__(self, i): log.append(("del", i))
    def __call__(self, *args, **kwargs): return len(args) + len(kwargs) + self.n
    def __enter__(self): return note(self.n)
    def __exit__(self, kind, error, traceback): return note(kind) is ValueError
    def method(self, k=1): return self.n * k
    @property
    def size(self): return note(self.n) + 1
    @size.setter
    def size(self, value): self.n = note(value) if isinstance(value, int) else 0
    @functools.cached_property
    def cached(self): return note("computed")
    @classmethod
    def make(cls, n): return cls(n)

class Derived(Base):
    def __init__(self, n): super().__init__(n + 1)
    def __radd__(self, other): return note("subclass first") and super().__radd__(other)
    def __iadd__(self, other): return note(NotImplemented) if other == 2 else self
    def __iter__(self): return Countdown(self.n % 4)
    def __contains__(self, x): return [x] if x == 1 else []
    def __getattr__(self, name):
        if name == "missing": return 7
        raise AttributeError(name)
    def method(self, k=1): return super().method(k=k) + super().size

class Countdown:
    def __init__(self, n): self.n = n
    def __iter__(self): return self
    def __next__(self):
        if self.n <= 0: raise StopIteration
        self.n -= 1
        return self.n

@dataclasses.dataclass
class Point:
    x: object
    y: object = 0

@contextlib.contextmanager
def managed(x):
    try: yield note(x)
    finally: log.append("left")

def twice(f):
    @functools.wraps(f)
    def wrapper(*args, **kwargs): return f(*args, **kwargs), f.__name__
    return wrapper

def finish(coroutine):
    try:
        while True: note(coroutine.send(None))
    except StopIteration as stop: return stop.value

class Pause:
    def __init__(self, x): self.x = x
    def __await__(self):
        yield self.x
        return self.x
"""

ATOMS = [
    "a",
    "b",
    "c",
    "items",
    "obj",
    "other",
    "0",
    "1",
    "2",
    "-3",
    "2.5",
    "'s'",
    "None",
    "(1, 2)",
]
EXPRESSIONS = """
(@ + @) | (@ - @) | (@ * @) | (@ % @) | (@ // @) | (@ & @) | (-@) | (+@) | (~@) | (not @)
(@ < @) | (@ == @) | (@ != @) | (@ >= @) | (0 <= @ < @) | (@ in @) | (@ not in @) | (@ is None)
(@ and @) | (@ or @) | (@ if @ else @) | (a := @) | note(@) | [@, @] | [*@, @] | {'k': @, **{'j': @}}
[@][0] | items[@:] | obj[@] | obj[@:@] | obj.size | other.size | other.missing | obj.missing
obj.cached | obj.scale | obj.method(@) | other.method(k=@) | Derived.make(1) | Base(3) | Point(@, y=@)
obj(@, *items, key=@) | obj(*@) | obj(**{'k': @}) | obj(@ if @ else note(@), note(@))
[x + @ for x in @ if x != @] | {x: @ for x in range(2)} | list(note(x) for x in @)
[(x, y) for x in other for y in (@, @)] | (lambda x, y=@: (x, y, b))(@) | sum(@) | sum([@, @], @)
len(@) | bool(@) | abs(@) | float(@) | type(@).__name__ | isinstance(@, int) | hasattr(@, 'size')
getattr(@, 'size', 5) | max(@, @) | sorted(@, key=repr) | any(x for x in @) | tuple(zip(@, other))
list(map(note, @)) | str(@) | f'{b!r:>4}{obj:3}{other}{c}' | ('%s %r' % (@, @)) | '{}'.format(@)
functools.partial(obj, @)(@) | functools.reduce(lambda x, y: x + y, @) | eval('b, c')
""".replace("\n", " | ").split(" | ")[1:-1]
SIMPLE = """
a = @ | b = c = @ | a += @ | c *= 2 | other += @; other = Derived(2) | items.append(@) | note(@)
a, b = @ | a, *c = @ | obj[@] = @ | obj[0:1] = @ | items[:1] = @ | del obj[@] | obj.size = @
obj.size += 1 | del obj.cached | items[0] += @ | assert @, note(@) | raise ValueError(note(@))
""".replace("\n", " | ").split(" | ")[1:-1]
COMPOUND = [
    "if @:\n$\nelif @:\n$\nelse:\n$",
    "for a in tuple(@)[:3]:\n$\nelse:\n$",
    "for a in other:\n    if @: continue\n$\n    if @: break",
    "count = Countdown(2)\nwhile next(count, None) is not None:\n    note(@)",
    "for _ in range(2):\n    try:\n        note(@)\n    finally:\n        note(@)\n$",
    "try:\n$\nexcept (ValueError, IndexError) as error:\n$\nelse:\n$\nfinally:\n    note(@)",
    "try:\n    raise ExceptionGroup('g', [KeyError(1)])\nexcept* KeyError:\n    note(@)",
    "with obj as a, managed(@) as b:\n$",
    "with other:\n    if @ == 2: return note(@)\n$",
    "match @:\n    case [x, *rest] if @: note((x, rest))\n    case Point(x, y=0) | {'k': x}: note(x)\n"
    "    case int() | None: note(@)\n    case _: note(@)",
    "def steps(n):\n    got = yield @\n    note((got, obj((yield n), (yield from other))))\n"
    "    return @\nnote(list(steps(@)))",
    "def relay():\n    try: yield from (note(x) for x in @)\n    except KeyError: yield @\n"
    "g = relay()\nnote((next(g), g.throw(KeyError()), g.close()))",
    "async def task(): return obj(@, await Pause(@)), [await Pause(x) for x in other]\n"
    "note(finish(task()))",
    "@@twice\ndef inner(x, /, *, y=@):\n    nonlocal c\n    c = x\n    return y\nnote(inner(@))",
    "class Local(Derived):\n    tag = note(1)\n    def method(self): return super().method(@)\n"
    "note(Local(1).method())",
]


def _filled(template, rng, depth, in_comprehension=False):
    """With an expression for each @. Python allows no := in some parts of a comprehension."""
    inside = in_comprehension or " for " in template or "def " in template
    parts = template.replace("@@", "\0").split("@")
    return "".join(
        part + (_expression(rng, depth, inside) if i < len(parts) - 1 else "")
        for i, part in enumerate(parts)
    )


def _expression(rng, depth, in_comprehension):
    if depth == 0 or rng.random() < 0.35:
        return f"({rng.choice(ATOMS)})"
    choices = [x for x in EXPRESSIONS if not (in_comprehension and ":=" in x)]
    return _filled(rng.choice(choices), rng, depth - 1, in_comprehension)


def _block(rng, depth, length):
    """Each statement is in a try, since many of them fail."""
    statements = []
    for _ in range(length):
        text = _filled(rng.choice(COMPOUND if depth and rng.random() < 0.6 else SIMPLE), rng, 2)
        while "$" in text:
            text = text.replace("$", _block(rng, depth - 1, 1), 1)
        handler = (
            "except Exception as error:\n    note((type(error), error.__traceback__.tb_lineno))"
        )
        statements.append(f"try:\n{textwrap.indent(text, '    ')}\n{handler}")
    return textwrap.indent("\n".join(statements), "    ")


def source(seed):
    """It defines ``main`` and ``log``."""
    body = _block(random.Random(seed), 2, 6).replace("\0", "@")
    start = "def main():\n    a, b, c, items, obj, other = 1, 2, 3, [4, 5], Base(1), Derived(2)\n"
    return f"{PRELUDE}\n{start}{body}\n    return a, b, c, items, obj, other\n"
