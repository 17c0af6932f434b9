"""Finite differences, finite elements and spectral methods."""

import numpy as np
import scipy.sparse as sp
from scipy.linalg import solve_banded


def heat_rod_explicit(kappa):
    """Temperature along a rod whose face conductivities are the input."""
    n = kappa.size + 1
    u = np.full(n, 20.0)
    u[0] = 100.0
    r = 0.2
    for _ in range(40):
        flux = kappa * np.diff(u)
        u[1:-1] += r * (flux[1:] - flux[:-1])
        u[-1] = u[-2]
    return u


def membrane_wave_three_buffers(x):
    """Membrane displacement after 15 steps that rotate three preallocated buffers."""
    speed = x.reshape(5, 5)
    old, now, new = np.zeros((7, 7)), np.zeros((7, 7)), np.zeros((7, 7))
    now[3, 2] = old[3, 2] = 1.0
    courant2 = (0.4 * speed) ** 2
    for _ in range(15):
        lap = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2] - 4 * now[1:-1, 1:-1]
        interior = new[1:-1, 1:-1]
        np.multiply(courant2, lap, out=interior)
        interior += 2 * now[1:-1, 1:-1]
        interior -= old[1:-1, 1:-1]
        old, now, new = now, new, old
    return now


def truss_compliance(x):
    """Compliance of a five-bar truss from its bar areas and the position of its loaded node."""
    areas = x[:5]
    nodes = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [2.0, 1.0]])
    nodes[3] = x[5:]
    bars = [(0, 2), (1, 2), (1, 3), (2, 3), (0, 3)]
    K = np.zeros((8, 8))
    for area, (i, j) in zip(areas, bars):
        d = nodes[j] - nodes[i]
        length = np.hypot(*d)
        b = np.concatenate([-d, d]) / length
        dofs = [2 * i, 2 * i + 1, 2 * j, 2 * j + 1]
        K[np.ix_(dofs, dofs)] += 100 * area / length * np.outer(b, b)
    load = np.zeros(8)
    load[7] = -1.0
    free = np.arange(4, 8)
    u = np.zeros(8)
    u[free] = np.linalg.solve(K[free][:, free], load[free])
    return load @ u


def triangle_mesh_lumped_mass(x):
    """Nodal lumped masses of a four-triangle mesh from its vertex coordinates."""
    points = np.asarray(x).reshape(-1, 2)
    cells = np.array([[0, 1, 4], [1, 2, 4], [2, 3, 4], [3, 0, 4]])
    corners = points[cells]
    edges = corners[:, 1:] - corners[:, :1]
    area = 0.5 * np.abs(np.linalg.det(edges))
    density = 1 + corners.mean(axis=1)[:, 0] ** 2
    lumped = np.zeros(len(points))
    np.add.at(lumped, cells, (density * area / 3)[:, None])
    return lumped


def burgers_pseudospectral(u):
    """Viscous Burgers profile after ten dealiased integrating-factor steps."""
    n = u.shape[0]
    k = np.fft.rfftfreq(n, d=1 / n)
    keep = k < n / 3
    dt, nu = 0.02, 0.1
    decay = np.exp(-nu * k**2 * dt)
    u_hat = np.fft.rfft(u)
    for _ in range(10):
        flux_hat = np.fft.rfft(0.5 * np.fft.irfft(u_hat, n) ** 2)
        u_hat = decay * (u_hat - dt * 1j * k * keep * flux_hat)
    return np.fft.irfft(u_hat, n)


def phase_field_free_energy(x):
    """Ginzburg-Landau free energy of an order parameter on a stretched grid."""
    phi = x.reshape(5, 6)
    ys = np.array([0.0, 0.2, 0.5, 0.9, 1.4])
    xs = np.linspace(0, 1, 6)
    dy, dx = np.gradient(phi, ys, xs, edge_order=2)
    padded = np.pad(phi, 1, mode="reflect")
    lap = padded[2:, 1:-1] + padded[:-2, 1:-1] + padded[1:-1, 2:] + padded[1:-1, :-2] - 4 * phi
    density = 0.25 * np.square(phi**2 - 1) + 0.01 * (dx**2 + dy**2) + 0.005 * lap**2
    return np.trapezoid(np.trapezoid(density, xs, axis=1), ys)


def implicit_diffusion_banded(diffusivity):
    """Concentration after five backward-Euler steps solved in banded storage."""
    n = len(diffusivity) + 1
    r = 0.8 * diffusivity
    ab = np.zeros((3, n))
    ab[0, 1:] = -r
    ab[2, :-1] = -r
    ab[1] = 1.0
    ab[1, :-1] += r
    ab[1, 1:] += r
    c = np.exp(-(np.linspace(-2, 3, n) ** 2))
    for _ in range(5):
        c = solve_banded((1, 1), ab, c)
    return c


def bratu_sparse_residual(u):
    """Residual of the two-dimensional Bratu problem with a sparse Laplacian."""
    n = 5
    h = 1.0 / (n + 1)
    second = sp.diags([1.0, -2.0, 1.0], [-1, 0, 1], shape=(n, n))
    laplacian = (sp.kron(second, sp.identity(n)) + sp.kron(sp.identity(n), second)).tocsr()
    source = 3.0 * np.exp(u)
    return laplacian @ u / h**2 + source


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    heat_rod_explicit: np.random.default_rng(2).uniform(0.6, 1.6, 11),
    membrane_wave_three_buffers: np.random.default_rng(3).uniform(0.8, 1.2, 25),
    truss_compliance: np.array([1.0, 0.8, 1.2, 0.9, 0.6, 2.1, 0.8]),
    triangle_mesh_lumped_mass: np.array([0.0, 0.0, 1.1, 0.1, 1.0, 0.9, -0.1, 1.0, 0.45, 0.55]),
    burgers_pseudospectral: np.sin(np.arange(24) * np.pi / 12) + 0.3,
    phase_field_free_energy: np.random.default_rng(4).uniform(-1, 1, 30),
    implicit_diffusion_banded: np.random.default_rng(5).uniform(0.5, 1.5, 12),
    bratu_sparse_residual: np.random.default_rng(6).uniform(0.1, 0.6, 25),
}
