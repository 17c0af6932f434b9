"""Molecular energies, kinetics and thermodynamics."""

from math import exp, sqrt

import numpy as np
import scipy.linalg
from scipy import optimize, special


def lennard_jones_cluster(x):
    """Lennard-Jones energy per atom from a full distance matrix."""
    r = np.asarray(x, dtype=np.float64).reshape(-1, 3)
    separation = r[:, np.newaxis, :] - r[np.newaxis, :, :]
    r2 = (separation**2).sum(axis=-1)
    np.fill_diagonal(r2, np.inf)
    inv6 = 1.0 / r2**3
    energy = 2.0 * np.sum(inv6**2 - inv6)
    return energy / len(r)


def backbone_torsion_energy(x):
    """Bond, angle and torsion energy of a six-bead chain."""
    bonds = np.diff(x.reshape(-1, 3), axis=0)
    lengths = np.linalg.norm(bonds, axis=1)
    unit = bonds / lengths[:, None]
    angles = np.arccos(np.clip(-np.sum(unit[:-1] * unit[1:], axis=1), -1, 1))
    normals = np.cross(unit[:-1], unit[1:])
    sine = np.einsum("ij,ij->i", np.cross(normals[:-1], normals[1:]), unit[1:-1])
    cosine = np.einsum("ij,ij->i", normals[:-1], normals[1:])
    phi = np.arctan2(sine, cosine)
    stretch = 30 * np.sum((lengths - 1.53) ** 2)
    bend = 6 * np.sum((angles - np.deg2rad(112)) ** 2)
    return stretch + bend + np.sum(1.4 * (1 + np.cos(3 * phi)))


def batch_reactor_yield(temperature):
    """Yield of the intermediate in A + A -> B -> C for a reactor temperature in units of 100 K."""
    kelvin = 100 * temperature
    k1 = 4e4 * sqrt(kelvin / 300) * exp(-3.1e4 / (8.314 * kelvin))
    k2 = 9e5 * exp(-4.4e4 / (8.314 * kelvin))
    a, b, dt = 1.0, 0.0, 0.05
    for _ in range(60):
        rate = k1 * a * a
        a -= 2 * rate * dt
        b += (rate - k2 * b) * dt
    return 2 * b


def hubbard_ring_mean_field(x):
    """Site occupations of a half-filled ring after damped self-consistent iterations."""
    n = 6
    onsite, hopping, repulsion = x[:n], x[n], x[n + 1]
    core = np.zeros((n, n))
    for i in range(n):
        core[i, i] = onsite[i]
        core[i, (i + 1) % n] = core[(i + 1) % n, i] = -hopping
    occupation = np.full(n, 0.5)
    for _ in range(12):
        fock = core.copy()
        fock[np.diag_indices(n)] += repulsion * occupation
        _, orbitals = np.linalg.eigh(fock)
        occupation *= 0.4
        occupation += 0.6 * (orbitals[:, : n // 2] ** 2).sum(1)
    return occupation


def mass_action_rates(x):
    """Net production rates of a small network from concentrations and log rate constants."""
    reactants = np.array([[1, 1, 0, 0], [0, 0, 1, 0], [0, 2, 0, 0], [0, 0, 1, 1]])
    products = np.array([[0, 0, 1, 0], [1, 1, 0, 0], [0, 0, 0, 1], [2, 0, 0, 0]])
    conc, log_k = np.split(x, [4])
    flux = 10.0**log_k * np.prod(conc**reactants, axis=1)
    inhibition = np.reciprocal(1 + (conc[-1] / 0.8) ** 2.5)
    flux = np.where([True, False, False, True], flux * inhibition, flux)
    return (products - reactants).T.dot(flux)


def ion_channel_open_probability(rates):
    """Open probability over time of a closed-open-inactivated Markov channel."""
    opening, closing, inactivation, recovery = rates
    Q = np.array(
        [
            [-opening, opening, 0],
            [closing, -closing - inactivation, inactivation],
            [recovery, 0, -recovery],
        ]
    )
    start = np.array([1.0, 0.0, 0.0])
    return np.array([(start @ scipy.linalg.expm(Q * t))[1] for t in (0.2, 0.5, 1.0, 3.0)])


def rachford_rice_flash(x):
    """Vapour composition of an isothermal flash from the feed and equilibrium ratios."""
    feed = x[:3] / x[:3].sum()
    ratio = x[3:]

    def balance(beta):
        return np.sum(feed * (ratio - 1) / (1 + beta * (ratio - 1)))

    beta = optimize.brentq(balance, 0.0, 1.0, xtol=1e-14)
    liquid = feed / (1 + beta * (ratio - 1))
    return ratio * liquid


def screened_coulomb_periodic(x):
    """Real-space Ewald energy of four ions under the minimum-image convention."""
    box, alpha = 4.0, 0.6
    charge = np.array([1.0, -1.0, 1.0, -1.0])
    pos = x.reshape(4, 3)
    i, j = np.triu_indices(4, k=1)
    d = pos[i] - pos[j]
    d = d - box * np.round(d / box)
    r = np.sqrt((d * d).sum(axis=1))
    pair = charge[i] * charge[j] * special.erfc(alpha * r) / r
    return pair.sum() - alpha / np.sqrt(np.pi) * np.dot(charge, charge)


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    lennard_jones_cluster: np.array(
        [0, 0, 0, 1.2, 0, 0.1, 0.5, 1.1, 0, 0.6, 0.4, 1.1, 0.7, 0.3, -1.2]
    ),
    backbone_torsion_energy: np.array(
        [0, 0, 0, 1.5, 0.1, 0, 2.1, 1.4, 0.2, 3.4, 1.6, 1.0, 4.5, 0.7, 0.5, 5.7, 1.2, -0.4]
    ),
    batch_reactor_yield: 3.4,
    hubbard_ring_mean_field: np.array([0.4, -0.3, 0.1, 0.8, -0.6, 0.2, 1.0, 1.5]),
    mass_action_rates: np.array([0.9, 0.5, 0.3, 0.6, 0.2, -0.4, 0.1, -0.1]),
    ion_channel_open_probability: np.array([2.0, 0.7, 1.1, 0.3]),
    rachford_rice_flash: np.array([0.4, 0.35, 0.25, 2.6, 0.9, 0.3]),
    screened_coulomb_periodic: np.array(
        [0.2, 0.3, 0.1, 1.4, 0.5, 0.6, 3.6, 1.5, 0.9, 0.9, 3.1, 3.4]
    ),
}
