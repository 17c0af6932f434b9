"""Robotics, geometry and vision."""

import numpy as np
from numpy import array, cos, sin, zeros


def arm_forward_kinematics(q):
    """End-effector pose of a four-joint arm built from homogeneous transforms."""
    links = [(0.0, 0.4, np.pi / 2), (0.5, 0.0, 0.0), (0.35, 0.0, -np.pi / 2), (0.0, 0.2, 0.0)]
    pose = np.eye(4)
    for theta, (a, d, alpha) in zip(q, links):
        rz = np.array(
            [[np.cos(theta), -np.sin(theta), 0], [np.sin(theta), np.cos(theta), 0], [0, 0, 1]]
        )
        rx = np.array(
            [[1, 0, 0], [0, np.cos(alpha), -np.sin(alpha)], [0, np.sin(alpha), np.cos(alpha)]]
        )
        T = np.eye(4)
        T[:3, :3] = rz @ rx
        T[:3, 3] = rz @ [a, 0, d]
        pose = pose @ T
    return pose[:3]


def gyro_quaternion_integration(x):
    """Attitude quaternion after integrating body rates, renormalised every step."""
    q = array([1.0, 0.0, 0.0, 0.0])
    for rate in x.reshape(-1, 3):
        speed = np.linalg.norm(rate)
        dq = zeros(4)
        dq[0] = cos(0.1 * speed)
        dq[1:] = sin(0.1 * speed) * rate / speed
        w, v = q[0], q[1:]
        q = array([w * dq[0] - v @ dq[1:], *(w * dq[1:] + dq[0] * v + np.cross(v, dq[1:]))])
        q /= np.sqrt(q.dot(q))
    return q


def bundle_adjustment_residual(x):
    """Reprojection errors of four points in two cameras with radial distortion."""
    cameras, points = x[:16].reshape(2, 8), x[16:].reshape(4, 3)
    cam = cameras[np.repeat([0, 1], 4)]
    p = np.tile(points, (2, 1))
    theta = np.linalg.norm(cam[:, :3], axis=1, keepdims=True)
    axis = cam[:, :3] / theta
    along = (axis * p).sum(1, keepdims=True) * axis
    p = along + np.cos(theta) * (p - along) + np.sin(theta) * np.cross(axis, p) + cam[:, 3:6]
    uv = p[:, :2] / p[:, [2]]
    gain = cam[:, 6] * (1 + cam[:, 7] * np.sum(uv**2, axis=-1))
    observed = np.random.default_rng(7).normal(0, 0.2, (8, 2))
    return (uv * gain[..., None] - observed).ravel()


def kabsch_alignment_rmsd(x):
    """Deviation left after the best rigid alignment to a reference point cloud."""
    reference = np.random.default_rng(8).normal(size=(6, 3))
    reference = reference - reference.mean(0)
    moving = x.reshape(6, 3)
    moving = moving - moving.mean(0)
    u, _, vt = np.linalg.svd(moving.T @ reference)
    flip = np.sign(np.linalg.det(u @ vt))
    rotation = (u * np.r_[1.0, 1.0, flip]) @ vt
    error = moving @ rotation - reference
    return np.sqrt((error**2).sum() / len(error))


def homography_from_matches(x):
    """Homography of five point matches by the direct linear transform."""
    source = [(0, 0), (1, 0), (1, 1), (0, 1), (0.4, 0.7)]
    rows = []
    for (a, b), (u, v) in zip(source, x.reshape(-1, 2)):
        rows.append([a, b, 1, 0, 0, 0, -u * a, -u * b, -u])
        rows.append([0, 0, 0, a, b, 1, -v * a, -v * b, -v])
    vt = np.linalg.svd(np.array(rows))[2]
    H = vt[-1].reshape(3, 3)
    H /= H[2, 2]
    return H


def pose_graph_residuals(x):
    """Wrapped relative-pose errors around a planar loop of four poses."""
    poses = x.reshape(-1, 3)
    edges = {(0, 1): (1, 0, 1.5), (1, 2): (1, 0.1, 1.6), (2, 3): (0.9, 0, 1.5), (3, 0): (1, 0, 1.6)}
    residual = np.empty(3 * len(edges))
    for k, ((i, j), measured) in enumerate(edges.items()):
        c, s = cos(poses[i, 2]), sin(poses[i, 2])
        block = residual[3 * k : 3 * k + 3]
        block[:2] = array([[c, s], [-s, c]]).dot(poses[j, :2] - poses[i, :2])
        block[2] = poses[j, 2] - poses[i, 2]
        block -= measured
        block[2] = (block[2] + np.pi) % (2 * np.pi) - np.pi
    return residual


def polygon_shape_descriptors(x):
    """Area, centroid and compactness of a polygon."""
    px, py = x[::2], x[1::2]
    nx, ny = np.roll(px, -1), np.roll(py, -1)
    wedge = px * ny - nx * py
    area = wedge.sum() / 2
    centroid = np.vstack([px + nx, py + ny]) @ wedge / (6 * area)
    perimeter = np.hypot(nx - px, ny - py).sum()
    return np.hstack([area, centroid, 4 * np.pi * area / perimeter**2, np.ptp(px)])


def bicycle_tracking_cost(controls):
    """Cost of a saturated steering sequence for a kinematic bicycle passing obstacles."""
    obstacles = [(2.0, 1.2), (4.0, -0.6)]
    state = np.array([0.0, 0.0, 0.1])
    costs = []
    for command in controls:
        steer = max(-0.5, min(0.5, command))
        state[2] += 0.6 * np.tan(steer) / 1.4
        state[:2] += 0.6 * array([cos(state[2]), sin(state[2])])
        clearance = min(np.linalg.norm(state[:2] - o) for o in obstacles)
        costs.append(state[1] ** 2 + 0.1 * abs(steer) + 1 / clearance)
    return np.sum(costs)


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    arm_forward_kinematics: np.array([0.3, -0.7, 1.1, 0.4]),
    gyro_quaternion_integration: np.random.default_rng(9).normal(size=15),
    bundle_adjustment_residual: np.r_[
        [0.1, -0.2, 0.15, 0.2, 0.0, 4.0, 1.2, 0.05],
        [-0.3, 0.25, 0.1, -0.4, 0.1, 5.0, 1.1, -0.08],
        np.random.default_rng(10).uniform(-1, 1, 12),
    ],
    kabsch_alignment_rmsd: np.random.default_rng(11).normal(size=18),
    homography_from_matches: np.array([0.1, 0.2, 1.3, 0.1, 1.2, 1.1, 0.0, 0.9, 0.45, 0.75]),
    pose_graph_residuals: np.array([0.0, 0.1, 0.05, 1.1, 0.0, 1.5, 1.0, 1.2, 3.0, -0.1, 0.9, -1.4]),
    polygon_shape_descriptors: np.array([0.0, 0.0, 2.0, -0.3, 2.6, 1.2, 1.1, 2.2, -0.5, 1.3]),
    bicycle_tracking_cost: np.array([0.2, -0.1, -0.7, 0.3, 0.15, 0.8, -0.25, -0.1]),
}
