"""What rewriting costs: to enter a call, and to run Python code that touches no traced value."""

import collections
import math
import timeit
import types

import numpy as np

from fwdgrad import deriv
from fwdgrad.operators.calling import call_user


def square_in_a_package(modules):
    """A function whose module has imported that many others, each with 50 functions."""
    source = "import numpy as np\n" + "".join(f"def f{i}(x): return np.sin(x)\n" for i in range(50))
    package = types.ModuleType("package")
    for i in range(modules):
        vars(package)[f"part{i}"] = part = types.ModuleType(f"package.part{i}")
        exec(source, vars(part))
    exec("def square(x): return x * x", vars(package))
    return package.square


def arithmetic():
    total = 0
    for i in range(50_000):
        total = (total + i * i) % 1009 if i % 3 else total - 1
    return total


def floats():
    x, v = 1.0, 0.0
    for _ in range(30_000):
        v -= 0.01 * math.sin(x)
        x += 0.01 * v
    return x


def recursion(n=21):
    return n if n < 2 else recursion(n - 1) + recursion(n - 2)


def containers():
    counts, kept = collections.defaultdict(int), []
    for i in range(20_000):
        counts[i % 97] += 1
        kept.append((i, len(counts)))
    return sorted([b - a for a, b in kept if a & 1])[-1]


def text():
    lines = [f"{i}: {i * 0.5:.2f}" for i in range(10_000)]
    return sum(float(line.split(": ")[1]) for line in lines if line.endswith("0"))


class Particle:
    def __init__(self, position):
        self.position, self.velocity = position, 0.0

    @property
    def force(self):
        return -self.position

    def step(self, dt):
        self.velocity += dt * self.force
        self.position += dt * self.velocity


def objects():
    particles = [Particle(float(i)) for i in range(1000)]
    for _ in range(20):
        for particle in particles:
            particle.step(0.01)
    return particles[-1].position


class Vector:
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        return Vector(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return Vector(factor * self.x, factor * self.y)


def operators():
    position, velocity = Vector(0.0, 0.0), Vector(1.0, 2.0)
    for _ in range(5000):
        position = position + 0.01 * velocity
    return position.x


def small_arrays():
    u, a = np.ones(4), np.eye(4)
    for _ in range(3000):
        u[1:] = np.tanh(a @ u)[:-1] + 0.5 * u.sum() / np.linalg.norm(u)
    return u[0]


def best_times(*calls, number=1):
    """In turn, so that a disturbance meets all of them."""
    rounds = [[timeit.timeit(call, number=number) / number for call in calls] for _ in range(15)]
    return np.min(rounds, axis=0)


def main():
    print(f"{'modules in the package':24}{'plain':>10}{'entered':>10}{'deriv':>10}   microseconds")
    for modules in (1, 30, 1000):
        f = square_in_a_package(modules)
        slope = deriv(f)
        calls = lambda f=f: f(1.0), lambda f=f: call_user(f, (1.0,), {}), lambda g=slope: g(1.0)
        plain, entered, whole = best_times(*calls, number=300)
        print(f"{modules:<24}{plain * 1e6:10.1f}{entered * 1e6:10.1f}{whole * 1e6:10.1f}")
    print(f"\n{'untraced code':24}{'plain':>10}{'inside f':>10}{'ratio':>10}   milliseconds")
    for work in (arithmetic, floats, recursion, containers, text, objects, operators, small_arrays):
        inside = deriv(lambda x, work=work: x * work())
        assert inside(1.0) == work()
        plain, followed = best_times(work, lambda inside=inside: inside(1.0))
        print(
            f"{work.__name__:24}{plain * 1e3:10.2f}{followed * 1e3:10.2f}{followed / plain:10.1f}"
        )


if __name__ == "__main__":
    main()
