"""The accuracy contract, on both sides of every dispatch threshold."""

import numpy as np
import oracles
import pytest
from oracles import assert_meets_contract, basic_kernels
from scipy import sparse

import mercer
from mercer import kernels
from mercer._formula import metrics

pytestmark = pytest.mark.usefixtures("isa")
NAMES = list(basic_kernels(1))


def awkward_rows(kind, rng, features):
    noise = rng.normal(size=(60, features))
    if kind == "timestamps":
        return 1.7e9 + 300 * noise, 300
    if kind == "coordinates":
        return rng.uniform(-120, 120, features) + 0.05 * noise, 0.05
    if kind == "clusters":
        return noise + 1e5 * rng.normal(size=(7, features))[rng.integers(7, size=60)], 1
    if kind == "outlier":
        noise[3] = 1e12
    if kind == "near-duplicates":
        noise[30:] = noise[:30] + 1e-4 * noise[30:]
        return noise, 1e-4
    if kind == "equal columns":
        return noise[:, :1] * np.ones(features), 0.5
    scale = {"tiny": 1e-22, "huge": 1e19}.get(kind, 1)
    return scale * noise, scale


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("features", [1, 7, 300])
def test_kernels_match_naive_loops(rng, dtype, name, features):
    X, Y = (rng.uniform(-0.2, 1, (n, features)).clip(0).astype(dtype) for n in (37, 21))
    kernel, oracle = basic_kernels(2 / features)[name]
    assert_meets_contract(kernel, oracle, X)
    assert_meets_contract(kernel, oracle, X, Y)
    assert_meets_contract(kernel, oracle, X[:1], Y)
    np.testing.assert_allclose(
        kernel.diag(X), oracle(X, X).diagonal().astype(float), rtol=oracles.TOLERANCE[X.dtype]
    )


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("features", [2, 270])
@pytest.mark.parametrize(
    "kind",
    [
        "timestamps",
        "coordinates",
        "clusters",
        "outlier",
        "near-duplicates",
        "equal columns",
        "tiny",
        "huge",
    ],
)
def test_distances_do_not_cancel(rng, dtype, kind, features):
    X, length = awkward_rows(kind, rng, features)
    X = X.astype(dtype)
    for name, gamma in (
        ("gaussian", length**-2 / features),
        ("exponential", features**-0.5 / length),
    ):
        kernel, oracle = basic_kernels(gamma)[name]
        assert_meets_contract(kernel, oracle, X)
        assert_meets_contract(kernel, oracle, X, X[::-1])
        assert (kernel(X, X.copy()).diagonal() == 1).all()


@pytest.mark.parametrize("clusters", [1, 2, 20])
def test_large_clustered_input_on_the_default_path(rng, dtype, clusters):
    centres = 1e4 * rng.normal(size=(clusters, 130))
    X = (rng.normal(size=(700, 130)) + centres[rng.integers(clusters, size=700)]).astype(dtype)
    K, rows = kernels.Gaussian(1 / 260)(X), rng.choice(700, 20)
    exact = np.exp(-oracles.squared(X[rows], X) / 260)
    assert abs(K[rows] - exact).max() <= oracles.TOLERANCE[K.dtype]
    assert (K == K.T).all()


@pytest.mark.parametrize("features", [metrics.MAX_SINGLE_FEATURES, 100_000])
@pytest.mark.parametrize("name", ["linear", "polynomial", "gaussian", "laplacian"])
def test_long_float32_sums_of_equal_terms(rng, name, features):
    X = (rng.uniform(0.1, 1, (4, 1)) * np.ones(features)).astype(np.float32)
    assert_meets_contract(*basic_kernels(3 / features)[name], X)


@pytest.mark.parametrize("name", NAMES)
def test_sparse_rows(rng, dtype, name):
    filled = rng.random((290, 40)) < np.linspace(0.01, 0.6, 40) ** 2
    dense = (rng.random((290, 40)) * filled).astype(dtype)
    dense[5], dense[7], dense[:, 0] = 0, dense[6], 1000 + dense[:, 0]
    X = sparse.csr_array(dense)
    kernel, oracle = basic_kernels(1e-6 if name in ("polynomial", "sigmoid") else 0.3)[name]
    assert_meets_contract(kernel, oracle, X[:50])
    assert_meets_contract(kernel, oracle, X[:30], X)
    assert_meets_contract(kernel, oracle, dense[:2], X)
    assert_meets_contract(kernel, oracle, X, dense[:9])


def test_every_size_around_the_blocks(rng, dtype):
    sizes = [1, 2, 3, 5, 6, 7, 8, 9, 15, 16, 17, 31, 32, 33, 95, 96, 97, 191, 192, 193, 385]
    X = rng.normal(size=(385, 5)).astype(dtype)
    exact = np.exp(-0.2 * oracles.squared(X, X)).astype(float)
    for n in sizes:
        for m in [None, *sizes]:
            out = np.full((n, m or n), np.nan, dtype)
            mercer.gram(X[:n], m and X[:m], "rbf", out=out)
            assert abs(out - exact[:n, : m or n]).max() <= oracles.TOLERANCE[out.dtype]


@pytest.mark.usefixtures("path")
def test_every_feature_count_around_the_chunks(rng, dtype):
    for features in [3, 4, 5, 15, 16, 17, 31, 33, 63, 65, 127, 128, 129, 255, 256, 257, 513]:
        X = rng.normal(size=(19, features)).astype(dtype)
        for name in "linear", "gaussian":
            assert_meets_contract(*basic_kernels(1 / features)[name], X)
            assert_meets_contract(*basic_kernels(1 / features)[name], X[:2], X)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
@pytest.mark.parametrize(
    ("points", "gamma", "entry", "expected"),
    [
        ([1.7e9, 1.7e9 + 1, 1.7e9 + 3], 0.5, (0, 2), np.exp(-4.5)),
        ([-1e8, -1e8 + 1, 1e8, 1e8 + 1], 1, (2, 3), np.exp(-1)),
        ([0, 1, 2, 1e12], 1, (0, 1), np.exp(-1)),
        ([1e160, 1e160, 0], 1, (0, 1), 1),
        ([1e160, 1e160, 0], 1, (0, 2), 0),
        ([1e160, 0], 0, (0, 1), 1),
        ([2.0**530, 0], 2.0**-1060, (0, 1), np.exp(-1)),
        ([2.0**-510, 0], 2.0**1020, (0, 1), np.exp(-1)),
        ([1.7e308, -1.7e308], 1, (0, 1), 0),
    ],
)
def test_gaussian_at_extremes(layout, points, gamma, entry, expected):
    X = np.zeros((20, 300))
    X[: len(points), 0] = points
    assert kernels.Gaussian(gamma)(layout(X))[entry] == pytest.approx(expected, abs=1e-14)


@pytest.mark.parametrize("scale", [1e-17, 1e160, 1e-320])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_cosine_at_extremes(layout, scale):
    K = kernels.Cosine()(layout([[3 * scale, 4 * scale], [scale, 0], [0, 0]]))
    np.testing.assert_allclose(K, [[1, 0.6, 0], [0.6, 1, 0], [0, 0, 0]], atol=1e-15)


@pytest.mark.usefixtures("path")
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_a_copy_far_from_the_origin_is_at_distance_zero(layout, rng):
    X = rng.normal(size=(40, 10)) + 3e6
    assert (kernels.Gaussian(50)(layout(X), layout(X.copy())).diagonal() == 1).all()


@pytest.mark.usefixtures("path")
def test_float32_map_coordinates_under_a_narrow_kernel(rng):
    X = (rng.normal(0, 0.1, (200, 2)) + np.array([37.8, -122.3])).astype(np.float32)
    assert_meets_contract(*basic_kernels(100)["gaussian"], X)
