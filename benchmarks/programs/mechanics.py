"""Mechanics and ordinary differential equations."""

import math

import numpy as np
from scipy.integrate import solve_ivp


def double_pendulum_rk4(x):
    """State of an equal-arm double pendulum after 0.6 s of classical Runge-Kutta."""
    g = 9.81

    def rhs(y):
        a, b, wa, wb = y
        c, s = np.cos(a - b), np.sin(a - b)
        mass = np.array([[2.0, c], [c, 1.0]])
        force = np.array([-s * wb**2 - 2 * g * np.sin(a), s * wa**2 - g * np.sin(b)])
        acc = np.linalg.solve(mass, force)
        return np.array([wa, wb, acc[0], acc[1]])

    y = np.asarray(x, dtype=float)
    dt = 0.03
    for _ in range(20):
        k1 = rhs(y)
        k2 = rhs(y + dt / 2 * k1)
        k3 = rhs(y + dt / 2 * k2)
        k4 = rhs(y + dt * k3)
        y = y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    return y


def three_body_leapfrog(x):
    """Positions of three gravitating bodies after 25 drift-kick-drift steps."""
    masses = [1.0, 0.4, 0.1]
    pos = x[:6].reshape(3, 2).copy()
    vel = x[6:].reshape(3, 2).copy()
    dt = 0.02
    for _ in range(25):
        pos += 0.5 * dt * vel
        acc = np.zeros((3, 2))
        for i in range(3):
            for j in range(i + 1, 3):
                d = pos[j] - pos[i]
                pull = d / np.linalg.norm(d) ** 3
                acc[i] += masses[j] * pull
                acc[j] -= masses[i] * pull
        vel += dt * acc
        pos += 0.5 * dt * vel
    return pos


def projectile_range_with_drag(x):
    """Range of a ball under quadratic drag, interpolated to the ground crossing."""
    speed, angle, drag = x
    px, py = 0.0, 1.5
    vx, vy = speed * math.cos(angle), speed * math.sin(angle)
    dt = 0.2
    while py > 0:
        last_x, last_y = px, py
        v = math.sqrt(vx * vx + vy * vy)
        vx -= dt * 0.01 * drag * v * vx
        vy -= dt * (9.81 + 0.01 * drag * v * vy)
        px += dt * vx
        py += dt * vy
    return last_x + (px - last_x) * last_y / (last_y - py)


def principal_moments_of_inertia(x):
    """Principal moments of five point masses about their centre of mass."""
    m = np.array([1.0, 2.0, 1.5, 0.7, 1.2])
    r = x.reshape(-1, 3)
    r = r - np.average(r, axis=0, weights=m)
    second = np.einsum("k,ki,kj->ij", m, r, r)
    inertia = np.trace(second) * np.eye(3) - second
    moments = np.linalg.eigvalsh(inertia)
    return moments[::-1]


def kepler_orbit_track(e):
    """Orbit coordinates at eight mean anomalies as a function of the eccentricity."""
    mean_anomaly = np.linspace(0.3, 5.9, 8)
    ecc_anomaly = mean_anomaly + e * np.sin(mean_anomaly)
    for _ in range(50):
        step = (ecc_anomaly - e * np.sin(ecc_anomaly) - mean_anomaly) / (
            1 - e * np.cos(ecc_anomaly)
        )
        ecc_anomaly = ecc_anomaly - step
        if np.abs(step).max() < 1e-13:
            break
    nu = 2 * np.arctan2(
        np.sqrt(1 + e) * np.sin(ecc_anomaly / 2), np.sqrt(1 - e) * np.cos(ecc_anomaly / 2)
    )
    r = 1 - e * np.cos(ecc_anomaly)
    return np.c_[r * np.cos(nu), r * np.sin(nu)]


class Oscillator:
    def __init__(self, stiffness, damping):
        self.stiffness = stiffness
        self.damping = damping
        self.state = np.zeros(2)
        self.history = []

    def step(self, force, dt):
        q, p = self.state
        self.state[1] += dt * (force - self.damping * p - self.stiffness * q - 0.3 * q**3)
        self.state[0] += dt * self.state[1]
        self.history.append(self.state.copy())


def driven_duffing_rms(x):
    """Root-mean-square displacement and velocity of a driven Duffing oscillator."""
    stiffness, damping, amplitude, omega = x
    osc = Oscillator(stiffness, damping)
    for t in np.arange(0, 4, 0.05):
        osc.step(amplitude * np.cos(omega * t), 0.05)
    path = np.array(osc.history)
    return np.sqrt(np.mean(path**2, axis=0))


def predator_prey_solve_ivp(x):
    """Lotka-Volterra populations at four observation times."""

    def rhs(t, y, birth, predation, death, gain):
        prey, predators = y
        return [prey * (birth - predation * predators), predators * (gain * prey - death)]

    times = [0.5, 1.0, 1.5, 2.0]
    sol = solve_ivp(rhs, (0, 2), x[:2], args=tuple(x[2:]), t_eval=times, rtol=1e-10, atol=1e-12)
    if not sol.success:
        raise RuntimeError(sol.message)
    return sol.y


def shear_building_frequency_response(k):
    """Roof amplitude in decibels of a damped shear building shaken at its first floor."""
    n = len(k)
    stiffness = np.diag(k + np.append(k[1:], 0.0)) - np.diag(k[1:], 1) - np.diag(k[1:], -1)
    mass = np.eye(n)
    damping = 0.1 * mass + 0.02 * stiffness
    w = np.linspace(0.2, 4.0, 12)[:, None, None]
    dynamic = stiffness + 1j * w * damping - w**2 * mass
    receptance = np.linalg.inv(dynamic)
    return 20 * np.log10(np.abs(receptance[:, -1, 0]))


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    double_pendulum_rk4: np.array([0.9, -0.4, 0.2, 0.5]),
    three_body_leapfrog: np.array([0.0, 0.1, 1.2, 0.0, -0.5, 1.6, 0.0, -0.2, 0.1, 0.9, -0.7, -0.1]),
    projectile_range_with_drag: np.array([18.0, 0.7, 1.3]),
    principal_moments_of_inertia: np.random.default_rng(1).normal(size=15),
    kepler_orbit_track: 0.35,
    driven_duffing_rms: np.array([2.0, 0.25, 0.8, 1.3]),
    predator_prey_solve_ivp: np.array([2.0, 1.0, 1.1, 0.6, 0.9, 0.4]),
    shear_building_frequency_response: np.array([6.0, 5.0, 4.2, 3.1]),
}
