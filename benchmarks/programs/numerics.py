"""Linear algebra, interpolation, quadrature and polynomials."""

import numpy as np


def handwritten_cholesky(x):
    """Cholesky factor of a shifted Gram matrix, computed entry by entry."""
    A = np.array(x, dtype=float).reshape(4, 4)
    A = A @ A.T
    A.flat[::5] += 1.0
    L = np.zeros_like(A)
    for i in range(4):
        for j in range(i + 1):
            s = A[i, j] - sum(L[i, k] * L[j, k] for k in range(j))
            L[i, j] = s**0.5 if i == j else s / L[j, j]
    return L


def leslie_growth_power_iteration(x):
    """Growth rate and stable age structure of a Leslie matrix by power iteration."""
    fertility, survival = x[:4], x[4:]
    A = np.zeros((4, 4))
    A[0] = fertility
    A[np.arange(1, 4), np.arange(3)] = survival
    v = np.ones(4) / 4
    previous = np.zeros(4)
    while not np.allclose(v, previous, rtol=0, atol=1e-13):
        previous[:] = v
        v = A.dot(v)
        growth = v.sum()
        v /= growth
    return np.array([growth, *v])


def gaussian_elimination_with_pivoting(x):
    """Solution of a four-by-four system by elimination with row swaps."""
    M = x.reshape(4, 5).astype(float)
    n = M.shape[0]
    for k in range(n):
        p = k + int(np.argmax(np.abs(M[k:, k])))
        if p != k:
            M[[k, p]] = M[[p, k]]
        for row in M[k + 1 :]:
            row -= row[k] / M[k, k] * M[k]
    solution = np.empty(n)
    for k in range(n - 1, -1, -1):
        solution[k] = (M[k, -1] - M[k, k + 1 : n] @ solution[k + 1 :]) / M[k, k]
    return solution


def variable_projection_fit(rates):
    """Residuals and leverages of a two-exponential fit with the amplitudes eliminated."""
    t = np.linspace(0, 4, 15)
    y = 2 * np.exp(-0.5 * t) + np.exp(-3 * t) + 0.05 * np.cos(5 * t)
    basis = np.column_stack([np.exp(-np.outer(t, rates)), np.ones_like(t)])
    amplitudes, *_ = np.linalg.lstsq(basis, y, rcond=None)
    q, _ = np.linalg.qr(basis)
    leverage = np.sum(q * q, axis=1)
    return np.stack([y - basis @ amplitudes, leverage])


def calibration_polynomial_arc_length(readings):
    """Arc length of a cubic calibration fit by Gauss-Legendre quadrature."""
    grid = np.linspace(-1, 1, readings.size)
    coefficients = np.polyfit(grid, readings, 3)
    nodes, weights = np.polynomial.legendre.leggauss(8)
    slope = np.polyval(np.polyder(coefficients), nodes)
    speed = np.sqrt(1 + slope**2)
    return np.inner(weights, speed)


def romberg_planck_band(temperature):
    """Band integral of a dimensionless Planck spectrum by Romberg extrapolation."""

    def planck(nu):
        return nu**3 / np.expm1(nu / temperature)

    a, b, levels = 0.5, 6.0, 6
    table = np.zeros((levels, levels))
    table[0, 0] = (b - a) * (planck(a) + planck(b)) / 2
    for i in range(1, levels):
        h = (b - a) / 2**i
        table[i, 0] = table[i - 1, 0] / 2 + h * np.sum(
            [planck(a + k * h) for k in range(1, 2**i, 2)]
        )
        for j in range(1, i + 1):
            table[i, j] = table[i, j - 1] + (table[i, j - 1] - table[i - 1, j - 1]) / (4**j - 1)
    return table[-1, -1]


def newton_divided_differences(x):
    """Newton interpolant through movable nodes, evaluated on a fixed grid."""
    nodes, values = np.atleast_1d(x).reshape(2, -1)
    coefficients = np.copy(values)
    for k in range(1, len(nodes)):
        coefficients[k:] = (coefficients[k:] - coefficients[k - 1 : -1]) / (nodes[k:] - nodes[:-k])
    grid = np.linspace(0, 2, 7)
    result = np.full(grid.shape, coefficients[-1])
    for node, c in zip(nodes[-2::-1], coefficients[-2::-1]):
        result *= grid - node
        result += c
    return result


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    handwritten_cholesky: np.random.default_rng(27).normal(size=16),
    leslie_growth_power_iteration: np.array([0.4, 1.2, 1.0, 0.3, 0.7, 0.6, 0.4]),
    gaussian_elimination_with_pivoting: np.ravel(
        [
            [0.5, 2, -1, 0.3, 1],
            [3, 0.4, 0.8, -1, 2],
            [-1, 0.6, 0.2, 2.5, -1],
            [1.2, -0.7, 2.8, 0.9, 0.5],
        ]
    ),
    variable_projection_fit: np.array([0.7, 2.4]),
    calibration_polynomial_arc_length: np.array([-0.9, -0.5, -0.3, 0.0, 0.1, 0.35, 0.6, 1.2]),
    romberg_planck_band: 1.3,
    newton_divided_differences: np.array([0.0, 0.45, 1.0, 1.6, 2.1, 1.0, 1.4, 0.7, -0.2, 0.3]),
}
