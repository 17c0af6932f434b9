"""The Brusselator on a grid, solved by an implicit method with an exact sparse Jacobian."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.integrate import solve_ivp

from fwdgrad import jacobian_sparsity, sparse_jacobian

N, FEED, RATE, DIFFUSION = 40, 3.0, 9.0, (2.0, 16.0)


def laplacian(field):
    padded = np.pad(field, 1, mode="edge")  # nothing flows through the walls
    return padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * field


def rhs(t, state):
    u, v = state.reshape(2, N, N)
    change = np.zeros((2, N, N))
    change[0] = DIFFUSION[0] * laplacian(u) + FEED - (RATE + 1) * u + u**2 * v
    change[1] = DIFFUSION[1] * laplacian(v) + RATE * u - u**2 * v
    return change.ravel()


noise = 0.1 * np.random.default_rng(0).normal(size=2 * N * N)
start = np.repeat([FEED, RATE / FEED], N * N) + noise
solution = solve_ivp(rhs, (0, 15), start, method="BDF", jac=sparse_jacobian(rhs, 1))
assert solution.success
pattern = jacobian_sparsity(rhs, 1)(0.0, start)
print(f"{len(start):,} unknowns, {pattern.nnz:,} entries in the Jacobian")
print(f"{len(solution.t) - 1} steps, {solution.njev} Jacobians")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4), layout="constrained")
left.spy(pattern, markersize=0.2)
left.xaxis.tick_bottom()
left.set_title("The Jacobian's pattern")
figure.colorbar(right.imshow(solution.y[: N * N, -1].reshape(N, N), interpolation="bicubic"))
right.set_title(f"u at t = {solution.t[-1]:g}")
figure.savefig("reaction_diffusion.png", dpi=120)
print("wrote reaction_diffusion.png")
