"""`scipy.spatial`."""

import copy

import numpy as np
import pytest
from checker import case, check_first_order, check_transposed, each, exactly, positive, real
from checker.checks import check_compiled, check_second_order
from numpy.testing import assert_allclose
from scipy import spatial
from scipy.spatial import ConvexHull, KDTree, cKDTree, distance
from scipy.spatial.distance import cdist, pdist, squareform

from fwdgrad import DifferentiationError, grad, hessian

pytestmark = pytest.mark.filterwarnings("ignore:.* is deprecated in favor:DeprecationWarning")

A, B = real(4, 2), real(3, 2)
SITES = np.random.default_rng(1).normal(size=(6, 2))
WEIGHTED = "braycurtis canberra chebyshev cityblock correlation cosine euclid hamming sqeuclidean"


def neighbours(kind, points, x, boxsize=None, **options):
    tree = kind(points, boxsize=boxsize)
    return tree.query(x, **options)[0], tree.data, tree.maxes


def close_pairs(points):
    tree = cKDTree(points)
    i, j = tree.query_pairs(2.0, output_type="ndarray").T
    return points[i] - points[j], points[tree.query_ball_point(points[0], 2.0)]


def hull(points):
    found = ConvexHull(points)
    return found.volume, found.area, found.points[found.vertices], found.equations.sum(0)


def mesh(points):
    found = spatial.Delaunay(points)
    middle = found.find_simplex(points.mean(0))
    rings = found.vertex_neighbor_vertices[1], found.convex_hull, found.vertex_to_simplex
    return found.points[found.simplices], found.transform[middle], [points[i % 6] for i in rings]


def into_array(a, b):
    out = np.empty((len(a), len(b)))
    cdist(a, b, out=out)
    return out


IN_MORE_MODES = [
    case(cdist, A, B),
    case(lambda x: squareform(pdist(x, "mahalanobis")), A),
    case(lambda x: KDTree(SITES).query(x, 2)[0], B),
]
CASES = [
    *IN_MORE_MODES,
    *[case(cdist, real(2, 3), real(3, 3), name, w=positive(3)) for name in WEIGHTED.split()],
    *[case(pdist, positive(3, 3), name) for name in ("cosine", "seuclidean", "jensenshannon")],
    *[case(pdist, A, "minkowski", p=p, w=np.array([1.0, 2.0])) for p in (1, 3, np.inf, positive())],
    case(pdist, A, "mahalanobis", VI=exactly([[2.0, 0.3], [0.1, 1.0]])),
    case(cdist, A, B, lambda u, v: np.sum(np.sin(u - v))),
    case(lambda x: [cdist(x, x, name) for name in ("euclidean", "mahalanobis")], A),
    case(into_array, A, B),
    case(squareform, real(3, 3), checks=False),
    case(lambda x: spatial.distance_matrix(x, x), A),
    case(lambda u, v: distance.directed_hausdorff(u, v)[0], A, B),
    case(distance.mahalanobis, real(2), real(2), exactly([[2.0, 0.3], [0.1, 1.0]])),
    *[
        case(getattr(distance, name), real(3), real(3), positive(3))
        for name in ("euclidean", "seuclidean", "cosine", "canberra", "chebyshev")
    ],
    case(neighbours, KDTree, A, real(2)),
    case(neighbours, cKDTree, A, B, k=[2, 5], p=1).where_not_finite(0),
    case(neighbours, KDTree, positive(4, 2), positive(3, 2), boxsize=2.5, k=3),
    case(lambda x: copy.deepcopy(KDTree(x)).query(x, 2)[0], A),
    case(close_pairs, A),
    case(hull, real(6, 2)),
    case(hull, real(6, 3)),
    case(mesh, real(6, 2)),
]


@pytest.mark.filterwarnings("ignore:invalid value encountered in subtract")  # inf - inf
@each(CASES)
def test_slopes(case):
    check_first_order(case)
    check_transposed(case)


@each(IN_MORE_MODES)
def test_curvature_and_compilation(case):
    check_second_order(case)
    check_compiled(case)


@pytest.mark.parametrize(
    "length",
    [
        lambda x: cdist([x], SITES[:1]),
        lambda x: cdist([x], SITES[:1], "mahalanobis", VI=np.eye(2)),
        lambda x: distance.mahalanobis(x, SITES[0], np.eye(2)),
        lambda x: spatial.distance_matrix([x], SITES[:1]),
        lambda x: KDTree(SITES).query(x)[0],
    ],
)
def test_a_distance_of_zero_has_no_slope_and_a_smooth_square(length):
    assert_allclose(grad(lambda x: np.sum(length(x)))(SITES[0]), 0)
    assert_allclose(hessian(lambda x: np.sum(length(x) ** 2))(SITES[0]), 2 * np.eye(2))


@pytest.mark.parametrize(
    ("name", "f"),
    [
        ("yule", lambda x: pdist(x, "yule").sum()),
        ("sparse_distance_matrix", lambda x: KDTree(SITES).sparse_distance_matrix(KDTree(x), 9)),
        ("nodes", lambda x: KDTree(x).tree.split),
        ("incremental", lambda x: ConvexHull(x, incremental=True).volume),
        ("Voronoi", lambda x: spatial.Voronoi(x).vertices.sum()),
    ],
)
def test_refusals_name_their_cause(name, f):
    with pytest.raises(DifferentiationError, match=name):
        grad(f)(SITES)


def test_a_tree_whose_points_are_overwritten_is_refused():
    def distance(x):
        tree = spatial.cKDTree(points := np.eye(2))
        points[0, 0] = x
        return tree.query([2.0, 0.0])[0]

    with pytest.raises(DifferentiationError, match="cannot follow"):
        grad(distance)(1.5)
