"""Simulations, each written twice: in NumPy as a scientist would, and in JAX as an expert would.

A builder takes ``scale``, which multiplies its loop length, and returns ``(f, jax_f, x)``.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

jax.config.update("jax_enable_x64", True)

WORKLOADS = {}


def workload(task):
    """Register a builder under its name; ``task`` is "jvp", "jacobian", "grad" or "hvp"."""

    def register(build):
        WORKLOADS[build.__name__] = (task, build)
        return build

    return register


def _rng():
    return np.random.default_rng(0)


@workload("jvp")
def driven_pendulum(scale=1):
    """50,000 semi-implicit Euler steps on scalars."""
    steps, dt = int(50_000 * scale), 1e-3

    def f(p):
        damping, drive, frequency = p
        angle, speed = 0.2, 0.0
        for i in range(steps):
            torque = drive * math.cos(frequency * i * dt) - math.sin(angle) - damping * speed
            speed += dt * torque
            angle += dt * speed
        return 0.5 * speed**2 + 1.0 - math.cos(angle)

    def jax_f(p):
        damping, drive, frequency = p
        forcing = drive * jnp.cos(frequency * jnp.arange(steps) * dt)

        def step(state, force):
            angle, speed = state
            speed += dt * (force - jnp.sin(angle) - damping * speed)
            return (angle + dt * speed, speed), None

        (angle, speed), _ = lax.scan(step, (0.2, 0.0), forcing)
        return 0.5 * speed**2 + 1.0 - jnp.cos(angle)

    return f, jax_f, np.array([0.3, 0.4, 0.7])


@workload("jacobian")
def epidemic(scale=1):
    """5,000 Runge-Kutta steps of an SEIRS model: the sensitivities of the stored trajectory."""
    steps, dt = int(5_000 * scale), 0.05
    start = np.array([0.99, 0.005, 0.005, 0.0])

    def rhs(y, p):
        s, e, i, r = y
        infected, onset, recovered, waned = p[0] * s * i, p[1] * e, p[2] * i, p[3] * r
        return np.array([waned - infected, infected - onset, onset - recovered, recovered - waned])

    def jax_rhs(y, p):
        s, e, i, r = y
        infected, onset, recovered, waned = p[0] * s * i, p[1] * e, p[2] * i, p[3] * r
        return jnp.array([waned - infected, infected - onset, onset - recovered, recovered - waned])

    def rk4(rhs, y, p):
        k1 = rhs(y, p)
        k2 = rhs(y + 0.5 * dt * k1, p)
        k3 = rhs(y + 0.5 * dt * k2, p)
        k4 = rhs(y + dt * k3, p)
        return y + dt / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def f(p):
        trajectory = np.zeros((steps + 1, 4))
        trajectory[0] = start
        for n in range(steps):
            trajectory[n + 1] = rk4(rhs, trajectory[n], p)
        return trajectory[1:]

    def jax_f(p):
        def step(y, _):
            y = rk4(jax_rhs, y, p)
            return y, y

        return lax.scan(step, start, length=steps)[1]

    return f, jax_f, np.array([0.5, 0.2, 0.1, 0.01])


@workload("grad")
def runoff(scale=1):
    """10,000 days of snow, soil and groundwater stores, with thresholds that move with the input."""
    days, rng = int(10_000 * scale), _rng()
    season = np.sin(2 * np.pi * np.arange(days) / 365)
    temperature = 6.0 + 10.0 * season + 4.0 * rng.normal(size=days)
    rain = rng.exponential(8.0, days) * (rng.random(days) < 0.4)
    demand, observed = 2.0 + 1.5 * season, rng.gamma(2.0, 0.8, days)

    def f(p):
        freezing, melt_rate, capacity, wilting, recession = p
        snow, soil, ground = 0.0, 60.0, 10.0
        flow = np.zeros(days)
        for t in range(days):
            if temperature[t] < freezing:
                snow += rain[t]
            else:
                melt = min(snow, melt_rate * (temperature[t] - freezing))
                snow -= melt
                soil += rain[t] + melt
            soil -= demand[t] * min(1.0, soil / wilting)
            if soil > capacity:
                ground += soil - capacity
                soil = capacity
            flow[t] = recession * ground
            ground -= flow[t]
        return np.mean((flow - observed) ** 2)

    def jax_f(p):
        freezing, melt_rate, capacity, wilting, recession = p

        def step(state, weather):
            (snow, soil, ground), (temperature, rain, demand) = state, weather
            cold = temperature < freezing
            melt = jnp.minimum(snow, melt_rate * (temperature - freezing))
            snow += jnp.where(cold, rain, -melt)
            soil += jnp.where(cold, 0.0, rain + melt)
            soil -= demand * jnp.minimum(1.0, soil / wilting)
            ground += jnp.maximum(soil - capacity, 0.0)
            flow = recession * ground
            return (snow, jnp.minimum(soil, capacity), ground - flow), flow

        _, flow = lax.scan(step, (0.0, 60.0, 10.0), (temperature, rain, demand))
        return jnp.mean((flow - observed) ** 2)

    return f, jax_f, np.array([1.0, 3.0, 100.0, 70.0, 0.08])


@workload("grad")
def kalman(scale=1):
    """The likelihood of 2,000 observations under a linear model with 4 x 4 matrices."""
    rng = _rng()
    observations = rng.normal(size=(int(2_000 * scale), 4))
    coupling, sensor = 0.1 * rng.normal(size=(4, 4)), np.eye(4) + 0.2 * rng.normal(size=(4, 4))

    def f(p):
        motion, process, noise = np.diag(p[:4]) + coupling, np.diag(p[4:8]), np.diag(p[8:])
        mean, cov, total = np.zeros(4), np.eye(4), 0.0
        for y in observations:
            mean = motion @ mean
            cov = motion @ cov @ motion.T + process
            error = y - sensor @ mean
            spread = sensor @ cov @ sensor.T + noise
            gain = cov @ sensor.T @ np.linalg.inv(spread)
            total += 0.5 * (np.log(np.linalg.det(spread)) + error @ np.linalg.solve(spread, error))
            mean = mean + gain @ error
            cov = (np.eye(4) - gain @ sensor) @ cov
        return total

    def jax_f(p):
        motion, process, noise = jnp.diag(p[:4]) + coupling, jnp.diag(p[4:8]), jnp.diag(p[8:])

        def step(state, y):
            mean, cov = motion @ state[0], motion @ state[1] @ motion.T + process
            error, seen = y - sensor @ mean, sensor @ cov
            spread = seen @ sensor.T + noise
            inverse = jnp.linalg.inv(spread)
            gain = cov @ sensor.T @ inverse
            return (mean + gain @ error, cov - gain @ seen), (spread, error @ inverse @ error)

        _, (spreads, distances) = lax.scan(step, (jnp.zeros(4), jnp.eye(4)), observations)
        return 0.5 * jnp.sum(jnp.linalg.slogdet(spreads)[1] + distances)

    return f, jax_f, np.array([0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.3, 0.2, 0.5, 0.6, 0.7, 0.8])


@workload("hvp")
def garch(scale=1):
    """The GARCH(1, 1) likelihood of 20,000 returns: only the recursion is a loop."""
    returns = _rng().standard_t(6, int(20_000 * scale))

    def f(p):
        mu, omega, alpha, beta = p
        shocks = returns - mu
        variance = np.empty(len(returns))
        variance[0] = np.var(returns)
        for t in range(1, len(returns)):
            variance[t] = omega + alpha * shocks[t - 1] ** 2 + beta * variance[t - 1]
        return 0.5 * np.sum(np.log(2 * np.pi * variance) + shocks**2 / variance)

    def jax_f(p):
        mu, omega, alpha, beta = p
        squares = (returns - mu) ** 2
        news = omega + alpha * squares
        _, variance = lax.scan(lambda last, new: (new + beta * last, last), np.var(returns), news)
        return 0.5 * jnp.sum(jnp.log(2 * np.pi * variance) + squares / variance)

    return f, jax_f, np.array([0.05, 0.1, 0.08, 0.85])


@workload("grad")
def heat_rod(scale=1):
    """2,000 explicit steps on 201 nodes, one end heated and one insulated, by 200 conductivities."""
    steps, grid = int(2_000 * scale), np.linspace(0.0, 1.0, 201)
    heater, measured = 1.0 + 0.5 * np.sin(0.01 * np.arange(steps)), np.exp(-4.0 * grid)

    def f(conductivity):
        u = np.sin(np.pi * grid)
        for n in range(steps):
            flux = conductivity * (u[1:] - u[:-1])
            u[1:-1] += 0.25 * (flux[1:] - flux[:-1])
            u[0] = heater[n]
            u[-1] = u[-2]
        return np.sum((u - measured) ** 2)

    def jax_f(conductivity):
        def step(u, left):
            inner = u[1:-1] + 0.25 * jnp.diff(conductivity * jnp.diff(u))
            return jnp.concatenate([left[None], inner, inner[-1:]]), None

        u, _ = lax.scan(step, np.sin(np.pi * grid), heater)
        return jnp.sum((u - measured) ** 2)

    return f, jax_f, _rng().uniform(0.7, 1.3, 200)


@workload("jvp")
def pair_forces(scale=1):
    """Morse forces on 80 atoms from a double loop, with a cut-off."""
    atoms, cutoff = int(80 * math.sqrt(scale)), 3.0

    def f(x):
        forces = np.zeros((atoms, 3))
        for i in range(atoms):
            for j in range(i + 1, atoms):
                gap = x[i] - x[j]
                r = math.sqrt(np.dot(gap, gap))
                if r < cutoff:
                    decay = math.exp(-1.5 * (r - 1.1))
                    push = 3.0 * decay * (decay - 1.0) / r * gap
                    forces[i] += push
                    forces[j] -= push
        return forces

    def jax_f(x):
        same = jnp.eye(atoms, dtype=bool)
        gaps = x.T[:, :, None] - x.T[:, None, :]
        r = jnp.sqrt(jnp.where(same, 1.0, gaps[0] ** 2 + gaps[1] ** 2 + gaps[2] ** 2))
        decay = jnp.exp(-1.5 * (r - 1.1))
        size = jnp.where(same | (r >= cutoff), 0.0, 3.0 * decay * (decay - 1.0) / r)
        return jnp.sum(size * gaps, axis=2).T

    side = math.ceil(atoms ** (1 / 3))
    lattice = 1.1 * np.indices((side, side, side)).reshape(3, -1).T[:atoms]
    return f, jax_f, lattice + 0.05 * _rng().normal(size=(atoms, 3))


@workload("jacobian")
def kepler(scale=1):
    """A star's radial velocity at 3,000 times, each from Newton's method run to a tolerance."""
    times = np.sort(_rng().uniform(0.0, 400.0, int(3_000 * scale)))

    def eccentric_anomaly(mean, e):
        anomaly, change = mean, 1.0
        while abs(change) > 1e-10:
            change = (anomaly - e * math.sin(anomaly) - mean) / (1.0 - e * math.cos(anomaly))
            anomaly = anomaly - change
        return anomaly

    def f(p):
        period, e, periastron, amplitude, epoch = p
        velocities = []
        for t in times:
            half = eccentric_anomaly(2 * math.pi * (t - epoch) / period, e) / 2
            true = 2 * math.atan2(
                math.sqrt(1 + e) * math.sin(half), math.sqrt(1 - e) * math.cos(half)
            )
            velocities.append(amplitude * (math.cos(true + periastron) + e * math.cos(periastron)))
        return np.array(velocities)

    def jax_f(p):
        period, e, periastron, amplitude, epoch = p
        mean = 2 * np.pi * (times - epoch) / period

        def newton(anomaly, mean, e):
            change = (anomaly - e * jnp.sin(anomaly) - mean) / (1.0 - e * jnp.cos(anomaly))
            return anomaly - change, jnp.max(jnp.abs(change))

        # The loop carries no tangents: one more step from the root has the implicit derivative.
        fixed = lax.stop_gradient((mean, e))
        root, _ = lax.while_loop(
            lambda s: s[1] > 1e-10, lambda s: newton(s[0], *fixed), (fixed[0], 1.0)
        )
        half = newton(root, mean, e)[0] / 2
        true = 2 * jnp.arctan2(jnp.sqrt(1 + e) * jnp.sin(half), jnp.sqrt(1 - e) * jnp.cos(half))
        return amplitude * (jnp.cos(true + periastron) + e * jnp.cos(periastron))

    return f, jax_f, np.array([37.0, 0.45, 1.1, 55.0, 3.0])


@workload("grad")
def asian_option(scale=1):
    """The Greeks of an average-price call under Heston's model: 252 steps of 4,000 fixed paths."""
    steps, paths, strike = int(252 * scale), 4_000, 100.0
    draws, dt = _rng().normal(size=(steps, 2, paths)), 1.0 / steps

    def f(p):
        spot, rate, level, reversion, volvol, rho = p
        price, variance, total = np.full(paths, spot), np.full(paths, level), np.zeros(paths)
        for n in range(steps):
            mixed = rho * draws[n, 0] + math.sqrt(1 - rho**2) * draws[n, 1]
            width = np.sqrt(variance * dt)
            price *= np.exp((rate - 0.5 * variance) * dt + width * draws[n, 0])
            variance += reversion * (level - variance) * dt + volvol * width * mixed
            variance = np.maximum(variance, 1e-4)
            total += price
        return math.exp(-rate) * np.mean(np.maximum(total / steps - strike, 0.0))

    def jax_f(p):
        spot, rate, level, reversion, volvol, rho = p

        @jax.checkpoint
        def step(state, z):
            price, variance, total = state
            mixed = rho * z[0] + jnp.sqrt(1 - rho**2) * z[1]
            width = jnp.sqrt(variance * dt)
            price *= jnp.exp((rate - 0.5 * variance) * dt + width * z[0])
            variance += reversion * (level - variance) * dt + volvol * width * mixed
            return (price, jnp.maximum(variance, 1e-4), total + price), None

        start = jnp.full(paths, spot), jnp.full(paths, level), jnp.zeros(paths)
        (_, _, total), _ = lax.scan(step, start, draws)
        return jnp.exp(-rate) * jnp.mean(jnp.maximum(total / steps - strike, 0.0))

    return f, jax_f, np.array([100.0, 0.03, 0.04, 2.0, 0.3, -0.6])


@workload("grad")
def thin_film(scale=1):
    """The reflectance of 20 absorbing layers at 100 wavelengths: complex 2 x 2 transfer matrices."""
    wavelengths, glass = np.linspace(450.0, 750.0, int(100 * scale)), 1.52
    indices = np.tile([2.35 - 0.002j, 1.38 - 0.001j], 10)

    def layer(index, thickness, wavelength):
        phase = 2 * np.pi * index * thickness / wavelength
        cos, sin = np.cos(phase), np.sin(phase)
        return np.array([[cos, 1j * sin / index], [1j * index * sin, cos]])

    def f(thicknesses):
        reflectance = np.zeros(len(wavelengths))
        for k, wavelength in enumerate(wavelengths):
            matrix = np.eye(2, dtype=complex)
            for index, thickness in zip(indices, thicknesses):
                matrix = matrix @ layer(index, thickness, wavelength)
            electric, magnetic = matrix @ np.array([1.0, glass])
            reflectance[k] = abs((electric - magnetic) / (electric + magnetic)) ** 2
        return np.mean((reflectance - 0.9) ** 2)

    def jax_f(thicknesses):
        phases = 2 * np.pi * (indices * thicknesses)[:, None] / wavelengths

        def step(fields, layer):
            (electric, magnetic), (index, cos, sin) = fields, layer
            return (
                cos * electric + sin / index * magnetic,
                index * sin * electric + cos * magnetic,
            ), None

        one = jnp.ones(len(wavelengths), complex)
        layers = indices, jnp.cos(phases), 1j * jnp.sin(phases)
        (electric, magnetic), _ = lax.scan(step, (one, glass * one), layers, reverse=True)
        return jnp.mean((jnp.abs((electric - magnetic) / (electric + magnetic)) ** 2 - 0.9) ** 2)

    return f, jax_f, 150.0 / indices.real
