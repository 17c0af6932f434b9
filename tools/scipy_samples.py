"""The arguments on which `scipy_survey` calls SciPy's functions.

NumPy's floats and arrays of them are the inputs that vary. Python's numbers and lists are constants.
"""

import inspect

import numpy as np
from scipy import signal, sparse, stats
from scipy.spatial.transform import Rotation
from scipy.stats._distr_params import distcont, distdiscrete

from fwdgrad.containers import flatten, unflatten

# These run SciPy's tests, change its settings, draw, or take many seconds.
LEFT_OUT = """test seterr geterr errstate set_backend set_global_backend register_backend
    skip_backend set_workers use_solver show_options save_npz load_npz convex_hull_plot_2d
    delaunay_plot_2d voronoi_plot_2d levy_stable studentized_range kstwo ksone
    multiscale_graphcorr tplquad""".split()


class Call:
    """``through(func, *args, **kwargs)`` makes the call, if it takes more than ``func`` alone."""

    def __init__(self, *args, through=None, **kwargs):
        self._leaves, self._structure = flatten((args, kwargs))
        self._places = [i for i, x in enumerate(self._leaves) if _varies(x)]
        self.inputs = [self._leaves[i] for i in self._places]
        self._through = through

    def run(self, func, inputs):
        leaves = list(self._leaves)
        for i, x in zip(self._places, inputs):
            leaves[i] = x
        args, kwargs = unflatten(self._structure, leaves)
        return self._through(func, *args, **kwargs) if self._through else func(*args, **kwargs)


def _varies(x):
    return isinstance(x, np.ndarray | np.generic) and x.dtype.kind in "fc"


_rng = np.random.default_rng(1)
a, b, c, d, big, bigger = np.array([0.31, 0.57, 0.83, 0.44, 2.3, 31.7])
u, v, w = _rng.uniform(0.1, 0.9, (3, 8))
p, q = _rng.uniform(0.1, 0.9, (2, 3))
wave, noise = _rng.normal(size=(2, 40))
grid, times, query = np.cumsum(0.2 + w), np.linspace(0, 2, 8).tolist(), np.array([1.3, 2.2, 3.1])
A, B = _rng.uniform(0.1, 0.9, (2, 3, 3)) + np.diag([1.0, 2.0, 3.0])
S, T, tall, image = A @ A.T, B @ B.T, _rng.normal(size=(3, 2)), _rng.uniform(0.1, 0.9, (8, 8))
points, others = _rng.uniform(size=(8, 2)), _rng.uniform(0.4, 0.6, (3, 2))
num, den = np.array([0.4, 0.3]), np.array([1.1, 0.5, 0.3])
zeros, poles = np.array([-0.6]), np.array([-0.3, -0.8])
SOS, STATE_SPACE = signal.butter(3, 0.3, output="sos"), (-A, tall[:, :1], B[:1], tall[:1, :1])
BANDS, LABELS = np.array([u, v + 3]), [[1] * 4 + [2] * 4] * 8

GENERIC = {
    "special": [
        (a,),
        (big,),
        (a, b),
        (big, a),
        (2, a),
        (big, b, c),
        (3, b, c),
        (1, 3, a),
        (a, b, big, d),
        (3, big, b, d),
        (3, 2, a, b),
        (1, 2, big, a),
        (1, 2, a, b, big),
        (u,),
    ],
    "stats": [(u,), (u, v), (u, v, w), (u, a), (image,), (a, b)],
    "linalg": [(A,), (S,), (A, B), (S, T), (A, B, S), (p,), (p, q), (A, p)],
    "integrate": [(u, grid), (wave[:9],)],
    "spatial": [(points, points[::-1] ** 2)],
    "spatial.distance": [(u, v), (points,), (points, others), (p, q, S), (p, q, p)],
    "fft": [(image,), (u, a, b)],
    "signal": [(wave,), (wave, noise), (image, A), (image,), (num, den), (zeros, poles, a)],
    "signal.windows": [(8, a), (8, a, big)],
    "ndimage": [(image,), (image, 3), (image, A), (image, p), (image, c)],
    "sparse": [(A,), (A, B)],
}


def _then(finish):
    return lambda func, *args, **kwargs: finish(func(*args, **kwargs))


def _at(func, where, *args, **kwargs):
    return func(*args, **kwargs)(where)


def _on_sparse(func, matrix, *args, **kwargs):
    return func(sparse.csc_array(matrix), *args, **kwargs)


def _on_sections(func, sos, *args):
    return func(sos / sos[:, 3:4], *args)


def _with(callback, result=lambda x: x):
    """For a solver: its callback takes the first argument as a parameter."""
    return lambda func, k, *args, **kw: result(func(lambda *x: callback(k, *x), *args, **kw))


def _bowl(k, x):
    return np.sum(np.cosh(x - k) + 0.1 * k * x)


def _cubic(k, x):
    return x**3 + x - k


def _first(result):
    return result[0]


def _solution(result):
    return result.x


def _likelihood(func, x, *args):
    return func.logpmf(x, *args) if hasattr(func, "logpmf") else func.logpdf(x, *args)


EXPLICIT = {
    "special": {"diric multigammaln": Call(big, 3), "ndtri_exp": Call(-a)},
    "stats": {
        "multivariate_normal multivariate_t": Call(p, q, S, through=_likelihood),
        "wishart invwishart": Call(S, big + 2, T, through=_likelihood),
        "matrix_normal": Call(A, B, S, T, through=_likelihood),
        "dirichlet": Call([0.2, 0.3, 0.5], p, through=_likelihood),
        "multinomial": Call(a, through=lambda f, x: f.logpmf([1, 2], 3, [x, 1 - x])),
        "dirichlet_multinomial": Call([1, 2, 3], p, 6, through=_likelihood),
        "gaussian_kde": Call(p, u, through=_at),
        "binned_statistic": Call(u, v, bins=2),
        "Normal": Call(mu=a, sigma=b, through=_then(lambda x: x.cdf(0.2))),
        "ttest_ind_from_stats": Call(a, b, 5, c, d, 7),
        "moment": Call(u, 3),
        "boxcox yeojohnson": Call(u, a),
        "boxcox_llf yeojohnson_llf": Call(a, u),
    },
    "linalg": {
        "solve_continuous_are solve_discrete_are": Call(A, B, S, T),
        "null_space": Call(tall.T),
        "eigh eigvalsh pinvh cholesky": Call(S),
        "cho_solve": Call((np.triu(A), False), p),
        "lu_solve": Call((A, [1, 2, 2]), p),
        "solve_banded": Call((0, 1), BANDS, w),
        "solveh_banded": Call(BANDS, w),
        "cho_solve_banded": Call((BANDS, False), w),
        "cholesky_banded eig_banded eigvals_banded": Call(BANDS),
        "eigh_tridiagonal eigvalsh_tridiagonal": Call(u, v[1:]),
        "solve_toeplitz matmul_toeplitz": Call((p, q), A),
        "fractional_matrix_power": Call(A, a),
        "subspace_angles": Call(image[:, :2], image[:, 2:4]),
        "funm": Call(A, np.sin),
        "diagsvd": Call(p, 3, 4),
        "convolution_matrix": Call(p, 4),
        "leslie": Call(p, q[1:]),
    },
    "optimize": {
        "bisect brenth brentq ridder toms748": Call(a, 0.0, 1.0, through=_with(_cubic)),
        "newton fsolve broyden1 broyden2 anderson newton_krylov": Call(
            a, 0.5, through=_with(_cubic)
        ),
        "root least_squares": Call(p, [0.5] * 3, through=_with(_cubic, _solution)),
        "leastsq": Call(p, [0.5] * 3, through=_with(_cubic, _first)),
        "root_scalar": Call(a, bracket=[0, 1], through=_with(_cubic, lambda r: r.root)),
        "fixed_point": Call(a, 0.5, through=_with(lambda k, x: k * np.cos(x))),
        "minimize": Call(p, [0.0] * 3, tol=1e-7, through=_with(_bowl, _solution)),
        "minimize_scalar": Call(a, through=_with(_bowl, _solution)),
        "brent golden": Call(a, through=_with(_bowl)),
        "fminbound": Call(a, -1, 1, xtol=1e-9, through=_with(_bowl)),
        "fmin fmin_powell": Call(a, [0.1], xtol=1e-9, ftol=1e-14, through=_with(_bowl)),
        "fmin_bfgs fmin_cg": Call(a, [0.1], gtol=1e-7, through=_with(_bowl)),
        "fmin_l_bfgs_b": Call(a, [0.1], approx_grad=True, through=_with(_bowl, _first)),
        "fmin_tnc": Call(a, [0.1], approx_grad=True, disp=0, through=_with(_bowl, _first)),
        "fmin_slsqp": Call(a, [0.1], acc=1e-14, through=_with(_bowl)),
        "brute": Call(a, [(0, 1)], through=_with(_bowl)),
        "direct shgo": Call(a, [(0, 1)], through=_with(_bowl, _solution)),
        "differential_evolution dual_annealing": Call(
            a, [(0, 1)], seed=0, maxiter=5, through=_with(_bowl, _solution)
        ),
        "approx_fprime": Call(a, p, 1e-3, through=_with(_bowl)),
        "linear_sum_assignment": Call(A),
        "curve_fit": Call(lambda x, k, m: k * x + m * x * x, grid, u),
        "nnls": Call(A, p),
        "lsq_linear": Call(A, p, through=_then(_solution)),
        "linprog": Call(p, -A, -q, through=_then(_solution)),
        "isotonic_regression": Call(u, through=_then(_solution)),
        "rosen rosen_der rosen_hess": Call(u),
        "rosen_hess_prod": Call(u, v),
    },
    "integrate": {
        "quad quad_vec fixed_quad": Call(a, b, big, through=_with(_cubic, _first)),
        "tanhsinh": Call(a, b, big, through=_with(_cubic, lambda r: r.integral)),
        "dblquad": Call(a, 0, b, 0, c, through=_with(lambda k, x, y: k * x * y, _first)),
        "nquad": Call(a, [(0, b)], through=_with(_cubic, _first)),
        "odeint": Call(a, p, times, through=_with(lambda k, y, t: -k * y)),
        "solve_ivp": Call(
            a,
            (0, 1),
            p,
            t_eval=[1],
            rtol=1e-8,
            through=_with(lambda k, t, y: -k * y, lambda r: r.y),
        ),
        "cubature": Call(a, [0], [1], through=_with(_cubic, lambda r: r.estimate)),
        "nsum": Call(a, 1, 5, through=_with(_cubic, lambda r: r.sum)),
        "cumulative_simpson": Call(u, x=grid),
    },
    "interpolate": {
        """CubicSpline PchipInterpolator Akima1DInterpolator interp1d make_interp_spline
        InterpolatedUnivariateSpline UnivariateSpline KroghInterpolator make_smoothing_spline
        BarycentricInterpolator FloaterHormannInterpolator lagrange make_splrep""": Call(
            query, grid, u, through=_at
        ),
        "CubicHermiteSpline": Call(query, grid, u, v, through=_at),
        "pchip_interpolate krogh_interpolate barycentric_interpolate": Call(grid, u, query),
        "PPoly BPoly": Call(query, image[:3, 1:], grid, through=_at),
        "BSpline": Call(query[1:], grid, u[:5], 2, through=_at),
        "splev": Call(query[1:], (grid, u, 2)),
        "splint": Call(big, big + a, (grid, u, 2)),
        "splrep": Call(grid, u),
        "splder splantider": Call((grid, u, 2)),
        "splprep": Call(points.T, s=0, through=_then(_first)),
        "make_splprep": Call(points.T, through=_then(lambda r: r[0](0.4))),
        "pade": Call(u[:4], 2, through=_then(lambda r: r[0](0.4) / r[1](0.4))),
        "NdBSpline": Call(query[1:], (grid, grid), image[:5, :5], 2, through=_at),
        "SmoothBivariateSpline": Call(u, v, w, kx=1, ky=1, through=_then(lambda s: s(0.4, 0.5))),
        "LSQUnivariateSpline": Call(query, grid, u, [2.5], through=_at),
        "make_lsq_spline": Call(query, grid, u, [0, 0, 2.5, 9, 9], 1, through=_at),
        "RegularGridInterpolator": Call(query[:2], (grid, grid), image, through=_at),
        "interpn": Call((grid, grid), image, query[:2]),
        "RectBivariateSpline": Call(grid, grid, image, through=_then(lambda s: s(1.3, 2.2))),
        """RBFInterpolator LinearNDInterpolator NearestNDInterpolator
        CloughTocher2DInterpolator""": Call(others, points, u, through=_at),
        "griddata": Call(points, u, others),
        "Rbf": Call(query, grid, u, through=_at),
    },
    "spatial": {
        "KDTree cKDTree": Call(points, others, through=lambda f, x, y: f(x).query(y)),
        "ConvexHull": Call(points, through=_then(lambda hull: (hull.area, hull.volume))),
        "Delaunay": Call(points, through=_then(lambda mesh: mesh.transform)),
        "geometric_slerp": Call([1.0, 0.0], [0.0, 1.0], p),
        "Voronoi": Call(points, through=_then(lambda cells: cells.vertices)),
    },
    "spatial.distance": {"squareform": Call(p)},
    "spatial.transform": {
        "Rotation": Call(p, q, through=lambda f, x, y: f.from_rotvec(x).apply(y)),
        "Slerp RotationSpline": Call(
            p, A, through=lambda f, t, x: f([0, 1, 2], Rotation.from_rotvec(x))(t).as_matrix()
        ),
        "RigidTransform": Call(u[:6], p, through=lambda f, x, y: f.from_exp_coords(x).apply(y)),
    },
    "signal": {
        "butter bessel": Call(3, a),
        "cheby1 cheby2": Call(3, big, a),
        "ellip": Call(3, c, bigger, a),
        "iirfilter": Call(2, np.array([a, b])),
        "iirdesign buttord cheb1ord cheb2ord ellipord": Call(a, b, c, bigger),
        "cheb1ap cheb2ap": Call(3, big),
        "ellipap": Call(3, c, bigger),
        "iirnotch iirpeak": Call(a, big),
        "iircomb": Call(0.25, big),
        "gammatone": Call(a, "iir"),
        "firwin": Call(7, a),
        "firwin2": Call(7, [0, 0.5, 1], p),
        "firls": Call(7, [0, 0.3, 0.5, 1], u[:4]),
        "remez": Call(7, [0, 0.1, 0.3, 0.5], num),
        "kaiser_beta": Call(bigger),
        "kaiser_atten": Call(7, a),
        "kaiserord": Call(bigger, a),
        "get_window": Call(("kaiser", big), 8),
        "lp2lp lp2hp lp2bp lp2bs bilinear": Call(num, den, big),
        "lp2lp_zpk lp2hp_zpk lp2bp_zpk lp2bs_zpk bilinear_zpk": Call(zeros, poles, a, big),
        "freqz freqs": Call(num, den, p),
        "freqz_zpk freqs_zpk": Call(zeros, poles, a, p),
        "group_delay": Call((num, den), p),
        "lfilter filtfilt": Call(num, den, wave),
        "lfiltic": Call(num, den, p, q),
        "sosfilt sosfiltfilt": Call(SOS, wave, through=_on_sections),
        "sosfreqz freqz_sos": Call(SOS, p, through=_on_sections),
        "sosfilt_zi sos2tf sos2zpk": Call(SOS + 0.01, through=_on_sections),
        "ss2tf ss2zpk abcd_normalize": Call(*STATE_SPACE),
        "step impulse": Call((num, den), T=times),
        "lsim": Call((num, den), u, times),
        "dstep dimpulse": Call((num, den, 0.1), n=5),
        "dlsim": Call((num, den, 0.1), u),
        "bode freqresp": Call((num, den), p),
        "dbode dfreqresp": Call((num, den, 0.1), p),
        "cont2discrete": Call((num, den), a),
        "lti TransferFunction": Call(num, den, through=_then(lambda s: s.step(T=times))),
        "StateSpace": Call(*STATE_SPACE, through=_then(lambda s: s.step(T=times))),
        "ZerosPolesGain": Call(zeros, poles, a, through=_then(lambda s: s.step(T=times))),
        "dlti": Call(num, den, through=_then(lambda s: s.step(n=5))),
        "place_poles": Call(A, tall[:, :1], -p, through=_then(lambda r: r.gain_matrix)),
        "invres invresz": Call(num, poles, p),
        "deconvolve": Call(u, den),
        "savgol_filter": Call(wave, 7, 2),
        "savgol_coeffs": Call(7, 2, 1, a),
        "welch stft spectrogram": Call(wave, big, nperseg=16),
        "csd coherence": Call(wave, noise, nperseg=16),
        "istft": Call(image[:5] + 1j * image[3:]),
        "ShortTimeFFT": Call(u, wave, through=lambda f, window, x: f(window, 4, 1.0).stft(x)),
        "lombscargle": Call(grid, u, p),
        "resample decimate": Call(wave, 4),
        "resample_poly": Call(wave, 3, 2),
        "upfirdn": Call(p, wave, 3, 2),
        "zoom_fft": Call(wave, a),
        "chirp": Call(u, a, big, c),
        "sweep_poly": Call(u, p),
        "gausspulse": Call(u, big),
        "gauss_spline": Call(u, 3),
        "symiirorder1 symiirorder2": Call(wave, a, d, 1e-3),
        "argrelextrema": Call(wave, np.greater),
        "CZT": Call(u, 8, through=_at),
        "sepfir2d": Call(image, p, q),
        "order_filter": Call(image, [[1] * 3] * 3, 2),
        "peak_prominences peak_widths": Call(np.array([0.1, 0.9, 0.3, 0.5, 0.2]), [1, 3]),
        "find_peaks": Call(wave, height=0),
        "vectorstrength": Call(u, a),
        "cspline1d_eval qspline1d_eval": Call(u, query),
    },
    "signal.windows": {
        "general_cosine": Call(8, p),
        "chebwin": Call(8, bigger * 2),
        "taylor": Call(8, 4, bigger),
        "exponential": Call(8, tau=big),
        "dpss": Call(8, big, 2),
    },
    "ndimage": {
        "map_coordinates": Call(image, 5 * others.T),
        "affine_transform": Call(image, A[:2, :2] / 3, p[:2]),
        "distance_transform_bf distance_transform_cdt distance_transform_edt": Call(image),
        "zoom": Call(image, 1.5),
        "rotate": Call(image, bigger, reshape=False),
        "shift gaussian_filter gaussian_filter1d": Call(image, c),
        "rank_filter percentile_filter": Call(image, 2, 3),
        "sum sum_labels mean variance standard_deviation center_of_mass": Call(
            image, LABELS, [1, 2]
        ),
    },
    "sparse": {
        "hstack vstack block_diag": Call(A, through=lambda f, x: f([sparse.csr_array(x)] * 2)),
        "bmat block_array": Call(A, through=lambda f, x: f([[sparse.csr_array(x)] * 2])),
        "diags diags_array": Call(p),
        "spdiags": Call(A, [-1, 0, 1], 3, 3),
    },
    "sparse.linalg": {
        "spsolve spsolve_triangular expm_multiply": Call(np.tril(A), p, through=_on_sparse),
        "bicg bicgstab cg cgs gcrotmk gmres lgmres minres qmr tfqmr": Call(
            S, p, rtol=1e-12, through=_on_sparse
        ),
        "lsqr lsmr": Call(tall, p, through=lambda *args: _on_sparse(*args)[0]),
        "splu spilu": Call(A, p, through=lambda f, x, y: _on_sparse(f, x).solve(y)),
        "factorized": Call(A, p, through=lambda f, x, y: _on_sparse(f, x)(y)),
        "aslinearoperator": Call(A, p, through=lambda f, x, y: _on_sparse(f, x) @ y),
        "LinearOperator": Call(A, p, through=lambda f, x, y: f((3, 3), lambda z: x @ z) @ y),
        "inv expm norm": Call(A, through=_on_sparse),
        "matrix_power": Call(A, 3, through=_on_sparse),
        "eigsh eigs": Call(S, 1, v0=[1.0] * 3, return_eigenvectors=False, through=_on_sparse),
        "svds": Call(S, 1, v0=[1.0] * 3, return_singular_vectors=False, through=_on_sparse),
    },
}
_SHAPES = dict(distcont + distdiscrete)


def _density_and_tail(family, x, *args):
    return _likelihood(family, x, *args), family.cdf(x, *args)


def _of_distribution(family, name):
    if name not in _SHAPES or name == "poisson_binom":  # whose one shape is a list
        return []
    shapes = [
        x if info.integrality or not np.isscalar(x) else np.float64(x)
        for x, info in zip(_SHAPES[name], family._shape_info())
    ]
    x = family.ppf(0.4, *shapes)
    if isinstance(family, stats.rv_discrete):
        return [Call(int(x), *shapes, through=_density_and_tail)]
    return [Call(np.float64(a + big * x), *shapes, a, big, through=_density_and_tail)]


def _can_take(func, count):
    """Whether so many arguments are all that it needs. A ufunc would take one more for ``out``."""
    if isinstance(func, np.ufunc):
        return count == func.nin
    try:
        inspect.signature(func).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # a compiled function may have no signature
        pass
    return True


def calls_of(part, name, func):
    """The calls to try, in turn."""
    if isinstance(func, stats.rv_continuous | stats.rv_discrete):
        return _of_distribution(func, name)
    explicit = [call for names, call in EXPLICIT.get(part, {}).items() if name in names.split()]
    return explicit or [Call(*args) for args in GENERIC.get(part, []) if _can_take(func, len(args))]
