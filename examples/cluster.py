"""Relax a cluster of 55 Lennard-Jones atoms by Newton-Krylov, without ever forming the Hessian."""

import itertools

import numpy as np
from scipy.optimize import minimize

from fwdgrad import hvp, value_and_grad

KNOWN_MINIMUM = -279.248470  # of the two-shell Mackay icosahedron


def energy(coordinates):
    """In units of the depth of the pair potential, with lengths in units of its zero."""
    atoms = coordinates.reshape(-1, 3)
    first, second = np.triu_indices(len(atoms), 1)
    attraction = np.sum((atoms[first] - atoms[second]) ** 2, axis=1) ** -3
    return 4 * np.sum(attraction**2 - attraction)


def icosahedron():
    """A centre, 12 neighbours, and a second shell of 12 vertices and 30 edge centres."""
    golden = (1 + 5**0.5) / 2
    corners = [(0, a, b * golden) for a in (-1, 1) for b in (-1, 1)]
    shell = np.array([np.roll(c, k) for c in corners for k in range(3)]) / np.hypot(1, golden)
    edges = [a + b for a, b in itertools.combinations(shell, 2) if a @ b > 0.4]
    return np.vstack([np.zeros(3), shell, 2 * shell, edges])


start = 1.1 * icosahedron() + np.random.default_rng(0).normal(0, 0.08, (55, 3))
result = minimize(
    value_and_grad(energy), start.ravel(), jac=True, hessp=hvp(energy), method="trust-ncg"
)
print(f"energy: {energy(start):.6f} -> {result.fun:.6f} (known minimum {KNOWN_MINIMUM:.6f})")
print(f"{result.nit} Newton steps, {result.nhev} Hessian-vector products")
print(f"largest force left: {np.abs(result.jac).max():.1e}")
assert abs(result.fun - KNOWN_MINIMUM) < 1e-6
