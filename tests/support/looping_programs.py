"""Seeded random programs with loops, branches, aliasing and writes, as source text."""

import linecache
import math
import random
import types

import numpy as np

DATA = np.random.default_rng(0).normal(size=40)
SIZE = 6

_START = """\
def f(p):
    a, b, c, k = p[0], p[1] * p[2], 0.5, 1
    u, v, w = np.arange(6) * p[1], np.zeros(6), np.cos(p[2] + DATA[:6])
    table = np.ones((4, 6)) * p[0]
    box, store, log, row = types.SimpleNamespace(x=0.0), {"y": p[2], "z": np.ones(6)}, [p[0]], [0.1] * 6
"""
_END = """\
    weights = np.arange(1, 7)
    arrays = u @ weights + np.sum(v * v) + w @ DATA[:6] + np.sum(table * table) + store["z"] @ u
    return a * b + c + k * a + arrays + box.x + store["y"] + np.sum(np.array(log) ** 2) + sum(row)
"""


class _Writer:
    def __init__(self, seed):
        self.random, self.indices, self.names = random.Random(seed), [], 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def index(self, size=SIZE):
        if not self.indices:
            return self.pick(str(self.random.randrange(-size, size)), f"k % {size}")
        i = self.pick(*self.indices)
        return self.pick(f"{i} % {size}", f"({i} + k) % {size}", f"-({i} % {size})", "0")

    def array(self):
        return self.pick("u", "v", "w", "u", "v", 'store["z"]')

    def variable(self):
        return self.pick("a", "b", "c", "a", "b", "box.x", 'store["y"]')

    def number(self, depth=2):
        if not depth:
            return self.pick(
                self.variable,
                self.variable,
                lambda: f"p[{self.index(3)}]",
                lambda: f"{self.array()}[{self.index()}]",
                lambda: f"table[{self.index(4)}, {self.index()}]",
                lambda: f"table[{self.index(4)}][{self.index()}]",
                lambda: f"DATA[{self.index(40)}]",
                lambda: f"row[{self.index()}]",
                lambda: f"{self.random.uniform(-1, 1):.2f}",
                "log[-1]",
            )
        x, y = self.number(depth - 1), self.number(self.random.randrange(depth))
        n = self.index(SIZE).lstrip("-")
        return self.pick(
            f"math.sin({x} + {y})",
            f"np.tanh({x} * {y})",
            f"(0.6 * {x} - 0.3 * {y})",
            f"({x} / (1.5 + math.cos({y})) / 2)",
            f"min({x}, {y} + 0.013)",
            f"max({x}, 0.017)",
            lambda: f"({x} if {self.test(0)} else {y})",
            lambda: f"np.cos({self.array()} @ {self.array()})",
            lambda: f"np.sin({self.array()}[:{n}] @ {self.array()}[:{n}])",
            lambda: f"math.sin(np.sum({self.array()}[{n}:] * {y}))",
            lambda: f"math.sin(sum({self.array()}[m] * {y} for m in range({n})))",
            f"abs(np.exp(1j * {x}) + 2 + 0.1 * {y}) / 4",
        )

    def test(self, depth=1):
        simple = [lambda: f"{self.number(0)} > {self.random.uniform(-0.4, 0.6):.3f}"] * 3
        simple += [lambda: f"{self.index(3)} == 1", lambda: f"-0.21 < {self.number(0)} < 0.52"]
        if not depth:
            return self.pick(*simple)
        return self.pick(
            *simple,
            lambda: f"({self.test(0)} and {self.test(0)})",
            lambda: f"({self.test(0)} or not {self.test(0)})",
        )

    def simple(self):
        x, y, start = self.array(), self.array(), f"({self.index(4).lstrip('-')}) % 4"
        return self.pick(
            *[lambda: f"{self.variable()} = {self.number()}"] * 4,
            lambda: f"{self.variable()} += 0.1 * {self.number(1)}",
            *[lambda: f"{x}[{self.index()}] = {self.number()}"] * 2,
            lambda: f"table[{self.index(4)}, {self.index()}] = {self.number()}",
            lambda: f"table[{self.index(4)}] += 0.05 * np.sin({x})",
            lambda: f"table[{self.index(4)}][1:] = np.sin({x}[:-1])",
            lambda: f"{x} = np.sin({y} * {self.number(1)})",
            lambda: f"{x} *= math.cos({self.number(1)})",
            lambda: f"{x}[1:] = 0.7 * {y}[:-1]",
            lambda: f"{x}[{start} : {start} + 2] = np.tanh({y}[{start} + 1 : {start} + 3])",
            lambda: f"{x}[{start} :] -= 0.1 * np.sin({y}[{start} :])",
            lambda: f"{x}[{x} > 0.61] = {self.number(0)}",
            lambda: f"{x}[{self.index()}] = 0.25",
            lambda: f"k = (k * 3 + {self.index()}) % 7",
            lambda: f"log.append({self.number(1)})",
            lambda: f"row[{self.index()}] = {self.number(1)}",
            "a, b = b, a",
            "u, v = v, u",
            lambda: self.pick(f"{x} = {y}", f"{x} = table[{self.index(4)}]", f"{x} = {y}[::-1]"),
        )

    def block(self, depth, is_in_loop):
        return [
            x for _ in range(self.random.randint(1, 3)) for x in self.statement(depth, is_in_loop)
        ]

    def statement(self, depth, is_in_loop):
        kind = self.random.random() if depth else 1
        if kind < 0.25:
            lines = [f"if {self.test()}:", *indented(self.block(depth - 1, is_in_loop))]
            if is_in_loop and self.random.random() < 0.4:
                lines.append(
                    "    " + self.pick("break", "continue", "continue", "return a * b + u[1]")
                )
            if self.random.random() < 0.5:
                lines += ["else:", *indented(self.block(depth - 1, is_in_loop))]
            return lines
        return self.loop(depth, is_in_loop) if kind < 0.42 else [self.simple()]

    def loop(self, depth, is_in_loop):
        self.names += 1
        i, n = f"i{self.names}", self.pick(3, 9, 11) if is_in_loop else 19
        head = self.pick(
            [f"for {i} in range({n}):"],
            [f"for {i} in reversed(range(1, {n}, 2)):"],
            [f"for {i} in range({self.index().lstrip('-')}):"],
            [f"for {i}, c in enumerate(DATA[:{n}]):"],
            [f"for {i}, c in zip(range(20), {[0.1 * m for m in range(n)]}):"],
            [f"{i} = 0", f"while {i} < {n} and {self.test(0)} or {i} < 2:", f"    {i} += 1"],
        )
        self.indices.append(i)
        body = self.block(depth - 1, True)
        self.indices.pop()
        otherwise = ["else:", *indented(self.block(0, is_in_loop))] * (self.random.random() < 0.15)
        return [*head, *indented(body), *otherwise]


def indented(lines):
    return [f"    {line}" for line in lines]


def program(seed):
    """A function of three numbers, and its source."""
    writer = _Writer(seed)
    lines = [*writer.statement(1, False), *writer.loop(3, False), *writer.statement(2, False)]
    text, name = _START + "\n".join(indented(lines)) + "\n" + _END, f"<program {seed}>"
    linecache.cache[name] = len(text), None, text.splitlines(True), name
    namespace = {"np": np, "math": math, "types": types, "DATA": DATA}
    exec(compile(text, name, "exec"), namespace)
    return namespace["f"], text
