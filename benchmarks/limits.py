"""Sizes past 32-bit indices, growth with size, and how long Ctrl-C can go unseen. Needs 12 GB."""

import signal
import time

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sweep_cases.table import GAMMA, RBF, labels, rows, targets

import mercer
from mercer import geometry, kernels

alone = pytest.mark.parametrize("contender", ["mercer"])


@alone
def test_more_entries_than_an_int_counts(measure):
    X = rows(47_000, 8).astype(np.float32)
    K = measure("float32 Gram matrix, 47,000 rows", lambda: mercer.gram(X, **RBF), rounds=1)
    chosen = [0, 23_456, 45_700, 46_999]
    exact = rbf_kernel(X[chosen].astype(float), X.astype(float), GAMMA)
    assert_allclose(K[chosen], exact, 0, 1e-5)
    assert_allclose(K[:, chosen].T, exact, 0, 1e-5)
    means = K.mean(axis=1, dtype=float)
    measure("Centering it in place", lambda: mercer.center(K, out=K), rounds=1)
    assert_allclose(K[chosen], exact - means - means[chosen, None] + means.mean(), 0, 1e-5)
    assert (K[chosen] == K[:, chosen].T).all()


@alone
def test_cholesky_where_threaded_lapack_crashes(measure):
    X, y = rows(24_000), targets(24_000)
    model = mercer.KernelRidge(0.1, solver="cholesky", **RBF)
    measure("Ridge by Cholesky, 24,000 rows", lambda: model.fit(X, y), rounds=1)
    coef = model.dual_coef_
    assert_allclose(rbf_kernel(X[::99], X, GAMMA) @ coef + 0.1 * coef[::99], y[::99], 0, 1e-9)


@alone
def test_a_memory_map_past_max_memory(measure, tmp_path):
    X, path = rows(24_000), tmp_path / "K.npy"
    out = np.lib.format.open_memmap(path, "w+", float, (len(X), len(X)))
    with mercer.config_context(max_memory=1e8):
        title = "Gram matrix to a 4.6 GB memory map, flushed"
        measure(title, lambda: mercer.gram(X, out=out, **RBF).flush(), rounds=1)
    assert_allclose(np.load(path, "r")[::999], rbf_kernel(X[::999], X, GAMMA), 0, 1e-12)
    path.unlink()


def letters(length):
    return ["".join(row) for row in np.random.default_rng(0).choice(list("acgt"), (16, length))]


def chain(depth):
    return ["".join(f"(N{level} " for level in range(depth)) + "x" + ")" * depth] * 2


def graphs(nodes):
    return [nx.random_regular_graph(4, nodes, seed) for seed in range(8)]


def nested(depth):
    return sum(kernels.Gaussian(1 / level) for level in range(1, depth + 1)), rows(1500)


def product(given):
    return mercer.GramOperator(given[0], kernel=given[1]) @ np.ones(len(given[0]))


# The usual size, how time should grow, what makes the input, and the work.
GROWTH = {
    "Gram matrix: rows": (1500, 100, rows, kernels.Gaussian()),
    "Gram matrix: features": (1000, 10, lambda d: rows(1000, d), kernels.Gaussian()),
    "K v: rows": (6000, 100, lambda n: (rows(n), "rbf"), product),
    "Ridge fit: rows": (
        2000,
        100,
        lambda n: (rows(n), targets(n)),
        lambda given: mercer.KernelRidge(**RBF).fit(*given).dual_coef_,
    ),
    "Sum of Gaussians: terms": (14, 10, nested, lambda given: given[0](given[1])),
    "Spectrum(8): length": (20_000, 10, letters, kernels.Spectrum(8)),
    "GapWeighted(8): length": (300, 100, letters, kernels.GapWeighted(8, 0.5)),
    "AllSubsequences: length": (300, 100, letters, kernels.AllSubsequences().normalized()),
    "AllSubtrees: depth": (30_000, 10, chain, kernels.AllSubtrees(0.5)),
    "WeisfeilerLehman(5): nodes": (3000, 10, graphs, kernels.WeisfeilerLehman(5)),
    "Diffusion, K v: nodes": (
        30_000,
        10,
        lambda n: (np.arange(n), kernels.Diffusion(nx.adjacency_matrix(nx.cycle_graph(n)), 1)),
        product,
    ),
}


@pytest.mark.parametrize("contender", ["mercer", "ten times the size"])
@pytest.mark.parametrize("name", GROWTH)
def test_growth(measure, contender, name):
    size, expected, make, work = GROWTH[name]
    given = make(size if contender == "mercer" else 10 * size)
    result = measure(f"{name}, {size:,}", lambda: work(given), f"{expected}x", rounds=2)
    if contender != "mercer":
        measure.note(f"{measure.row.peak_bytes[contender] / 1e6:.0f} MB")
    assert np.isfinite(result).all()


def fit(model, n):
    X, y = rows(n), labels(n)
    return lambda: model.fit(X, y)


def call(function, *arguments, **options):
    return lambda: function(*arguments, **options)


LONG_WORK = {
    "Gram matrix, centred": lambda: call(mercer.gram, rows(20_000), center=True, **RBF),
    "Ridge": lambda: fit(mercer.KernelRidge(**RBF), 25_000),
    "Ridge, indefinite": lambda: fit(mercer.KernelRidge(kernel="sigmoid", gamma=1), 7000),
    "Ridge, singular": lambda: fit(mercer.KernelRidge(0, kernel="rbf", gamma=1e-4), 3500),
    "Ridge, 3,000 targets": lambda: call(
        mercer.KernelRidge(solver="cg", **RBF).fit, rows(2500), rows(2500, 3000, seed=1)
    ),
    "Ridge, cubic features": lambda: fit(mercer.KernelRidge(kernel="poly"), 40_000),
    "Ridge, dependent features": lambda: call(
        mercer.KernelRidge(0).fit, np.tile(rows(20_000, 600), 2), labels(20_000)
    ),
    "Ridge, in multiple precision": lambda: call(
        mercer.KernelRidge(kernel="poly").fit,
        np.vstack([rows(3000, 5), 1e6 * rows(1, 5, seed=1)]),
        labels(3001),
    ),
    "Spectrum(20)": lambda: call(kernels.Spectrum(20), letters(2_500_000)),
    "Nystroem ridge": lambda: fit(
        mercer.KernelRidge(solver="nystroem", n_components=2500, **RBF), 30_000
    ),
    "Leave-one-out": lambda: fit(mercer.KernelRidgeCV(**RBF), 4500),
    "PCA, 10 components": lambda: fit(mercer.KernelPCA(10, **RBF), 15_000),
    "PCA, all components": lambda: fit(mercer.KernelPCA(**RBF), 5000),
    "Nystroem landmarks": lambda: fit(mercer.Nystroem(n_components=3000, **RBF), 5000),
    "Perceptron": lambda: fit(mercer.KernelPerceptron(max_iter=2, **RBF), 60_000),
    "k-means": lambda: fit(mercer.KernelKMeans(**RBF), 15_000),
    "Discriminant": lambda: fit(mercer.KernelDiscriminantAnalysis(**RBF), 15_000),
    "MMD test": lambda: call(geometry.mmd_test, rows(7000), rows(7000, seed=1), **RBF),
    "HSIC test": lambda: call(geometry.hsic_test, rows(2000), rows(2000, seed=1), **RBF),
    "validity": lambda: call(geometry.validity, rbf_kernel(rows(4000))),
    "GapWeighted": lambda: call(kernels.GapWeighted(8, 0.5), letters(4000)),
    "AllSubtrees": lambda: call(kernels.AllSubtrees(0.5), chain(300_000)),
    "WeisfeilerLehman": lambda: call(kernels.WeisfeilerLehman(20), graphs(30_000)),
}


@alone
@pytest.mark.parametrize("name", LONG_WORK)
def test_longest_wait_for_ctrl_c(measure, name):
    """A timer's signal is handled exactly when Ctrl-C's would be."""
    work, seen = LONG_WORK[name](), []

    def watched():
        seen.append(time.perf_counter())
        before = signal.signal(signal.SIGALRM, lambda *_: seen.append(time.perf_counter()))
        signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
        try:
            work()
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
            signal.signal(signal.SIGALRM, before)
        seen.append(time.perf_counter())

    measure(f"Ctrl-C: {name}", watched, "0.5 s", rounds=1)
    measure.note(f"longest wait {np.diff(seen).max():.2f} s")
    assert len(seen) > 3
