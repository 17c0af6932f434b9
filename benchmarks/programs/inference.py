"""Statistics, likelihoods and filtering."""

import numpy as np
from scipy import linalg, stats
from scipy.special import gammaln, logsumexp, xlogy


def kalman_log_likelihood(theta):
    """Log-likelihood of a damped-trend model by the Kalman filter."""
    observations = np.cumsum(np.random.default_rng(12).normal(0.3, 0.5, 20))
    F = np.array([[1, 1], [0, theta[0]]])
    Q = np.diag(np.exp(theta[1:3]))
    H = np.array([[1.0, 0.0]])
    mean, P = np.zeros((2, 1)), np.eye(2)
    loglik = 0
    for y in observations:
        mean = F @ mean
        P = F @ P @ F.T + Q
        S = H @ P @ H.T + np.exp(theta[3])
        innovation = y - H @ mean
        gain = P @ H.T @ np.linalg.inv(S)
        mean += gain @ innovation
        P -= gain @ H @ P
        loglik -= 0.5 * (np.log(2 * np.pi * S) + innovation**2 / S)
    return loglik.item()


def hmm_scaled_forward(x):
    """Log-likelihood of a three-state Gaussian hidden Markov model."""
    data = np.random.default_rng(13).normal(0, 1.3, 15)
    transition = np.exp(x[:9]).reshape(3, 3)
    transition /= transition.sum(axis=1, keepdims=True)
    emission = np.exp(-0.5 * (data[:, None] - x[9:]) ** 2) / np.sqrt(2 * np.pi)
    alpha = np.empty((len(data), 3))
    scale = np.empty(len(data))
    for t in range(len(data)):
        prior = np.ones(3) / 3 if t == 0 else alpha[t - 1] @ transition
        alpha[t] = prior * emission[t]
        scale[t] = alpha[t].sum()
        alpha[t] /= scale[t]
    return np.log(scale).sum()


def gaussian_mixture_nll(x):
    """Mean negative log-likelihood of a three-component Gaussian mixture."""
    data = np.random.default_rng(14).normal([-1.5, 0.3, 2.0], 0.6, (10, 3)).ravel()
    logits, means, log_sd = x.reshape(3, 3)
    log_weights = logits - logsumexp(logits)
    component = stats.norm.logpdf(data[:, None], loc=means, scale=np.exp(log_sd))
    per_point = logsumexp(component + log_weights, axis=1)
    return -per_point.mean()


def negative_binomial_regression(x):
    """Log-likelihood of overdispersed counts with a log link."""
    rng = np.random.default_rng(15)
    design = np.column_stack([np.ones(25), rng.normal(size=(25, 2))])
    counts = rng.poisson(2.0, 25)
    mu, size = np.exp(design @ x[:-1]), x[-1]
    p = mu / (mu + size)
    normaliser = gammaln(counts + size) - gammaln(size) - gammaln(counts + 1)
    return np.sum(normaliser + size * np.log1p(-p) + xlogy(counts, p))


def gaussian_process_evidence(log_params):
    """Log marginal likelihood of a squared-exponential Gaussian process."""
    t = np.linspace(0, 5, 14)
    y = np.sin(1.3 * t) + np.random.default_rng(16).normal(0, 0.1, 14)
    amplitude, length, noise = np.exp(log_params)
    K = amplitude**2 * np.exp(-0.5 * (np.subtract.outer(t, t) / length) ** 2)
    K = K + noise**2 * np.identity(len(t))
    factor = linalg.cho_factor(K, lower=True)
    weights = linalg.cho_solve(factor, y)
    return -0.5 * y @ weights - np.log(np.diag(factor[0])).sum() - 7 * np.log(2 * np.pi)


def robust_summary_statistics(sample):
    """Median, interquartile range, trimmed mean and skewness of a sample."""
    q1, q3 = np.percentile(sample, [25, 75])
    centre = np.median(sample)
    trimmed = np.sort(sample)[2:-2].mean()
    inside = sample[np.abs(sample - centre) < 1.5 * (q3 - q1)]
    z = (inside - inside.mean()) / inside.std(ddof=1)
    skewness = np.mean(z**3)
    return np.stack([centre, q3 - q1, trimmed, skewness])


def cox_partial_likelihood(beta):
    """Cox partial log-likelihood using a running log-sum over the risk set."""
    rng = np.random.default_rng(17)
    covariates = rng.normal(size=(20, 4))
    time = rng.exponential(size=20)
    event = rng.random(20) < 0.7
    order = np.argsort(-time)
    score = np.dot(covariates, beta)[order]
    log_risk = np.logaddexp.accumulate(score)
    return (score - log_risk)[event[order]].sum()


def partial_correlation_network(x):
    """Fisher-transformed partial correlations of four variables, then their total correlation."""
    data = x.reshape(10, 4)
    precision = np.linalg.inv(np.cov(data, rowvar=False))
    scale = np.sqrt(precision.diagonal())
    partial = -precision / np.multiply.outer(scale, scale)
    fisher = np.arctanh(partial[np.triu_indices_from(partial, 1)])
    _, logdet = np.linalg.slogdet(np.corrcoef(data.T))
    return np.append(fisher, -0.5 * logdet)


# Each program, and the point at which it is differentiated.
PROGRAMS = {
    kalman_log_likelihood: np.array([0.8, -1.5, -2.5, -1.0]),
    hmm_scaled_forward: np.array([1.0, 0.1, -0.4, 0.2, 1.3, 0.0, -0.5, 0.3, 0.9, -1.2, 0.1, 1.4]),
    gaussian_mixture_nll: np.array([0.2, -0.1, 0.4, -1.0, 0.1, 1.6, -0.3, -0.1, -0.4]),
    negative_binomial_regression: np.array([0.5, 0.2, -0.3, 2.5]),
    gaussian_process_evidence: np.array([0.1, -0.2, -1.5]),
    robust_summary_statistics: np.array(
        [0.3, -1.1, 2.0, 0.9, 6.5, -0.4, 1.4, 0.1, -0.8, 1.1, 0.6, -4.2]
    ),
    cox_partial_likelihood: np.array([0.4, -0.3, 0.1, 0.7]),
    partial_correlation_network: np.random.default_rng(18).normal(size=40),
}
