"""Computations in feature space. Peers are NumPy over scikit-learn's kernels."""

import numpy as np
from scipy import linalg
from sklearn.metrics.pairwise import rbf_kernel
from test_geometry import orders

from mercer import geometry

from .matrices import banded_product, centered, cubic_diagonal
from .table import GAMMA, RBF, SIZES, STORABLE, case, rows, targets

GROUP = "geometry"
PERMUTATIONS = {"n_permutations": 49, "random_state": 0}


def k(X, Y=None):
    return rbf_kernel(X, Y, GAMMA)


def mean(X, Y):
    return banded_product(X, Y, np.full(len(Y), 1 / len(Y))).mean()


@case("norms, polynomial", GROUP)
def norms(n, ours):
    X = rows(n)
    return (lambda: geometry.norms(X, kernel="poly")) if ours else lambda: cubic_diagonal(X) ** 0.5


@case("distances to 300 rows", GROUP)
def distances(n, ours):
    X, Y = rows(n), rows(300, seed=1)
    return (lambda: geometry.distances(X, Y, **RBF)) if ours else lambda: np.sqrt(2 - 2 * k(X, Y))


@case("total_variance", GROUP)
def total_variance(n, ours):
    X = rows(n)
    return (lambda: geometry.total_variance(X, **RBF)) if ours else lambda: 1 - mean(X, X)


@case("centered_kernel of 300 rows", GROUP, STORABLE)
def centered_kernel(n, ours):
    X, Z = rows(300, seed=1), rows(n)

    def by_hand():
        means = k(X, Z).mean(axis=1)
        return k(X) - means - means[:, None] + mean(Z, Z)

    return (lambda: geometry.centered_kernel(X, about=Z, **RBF)) if ours else by_hand


@case("DualVector", GROUP, STORABLE, ["inner product", "norm", "project", "distances", "variance"])
def dual_vector(n, ours, method):
    X, Z, a, b = rows(n), rows(300, seed=1), targets(n) / n, targets(300)
    w, u = geometry.DualVector(X, a, **RBF), geometry.DualVector(Z, b, **RBF)
    return {
        "inner product": (lambda: u @ w, lambda: b @ k(Z, X) @ a),
        "norm": (w.norm, lambda: np.sqrt(a @ k(X) @ a)),
        "project": (lambda: w.project(Z), lambda: k(Z, X) @ a),
        "distances": (
            lambda: w.distances(Z),
            lambda: np.sqrt(1 - 2 * (k(Z, X) @ a) + a @ k(X) @ a),
        ),
        "variance": (lambda: w.variance(Z), lambda: (k(Z, X) @ a).var()),
    }[method][not ours]


@case("center_of_mass's norm", GROUP, STORABLE)
def center_of_mass(n, ours):
    X = rows(n)
    return (lambda: geometry.center_of_mass(X, **RBF).norm()) if ours else lambda: mean(X, X) ** 0.5


@case("squared_mmd of halves", GROUP)
def mmd(n, ours):
    X, Y = np.split(rows(n), 2)
    if ours:
        return lambda: geometry.squared_mmd(X, Y, **RBF)
    return lambda: mean(X, X) + mean(Y, Y) - 2 * mean(X, Y)


@case("mmd_test, 49 permutations", GROUP, STORABLE)
def mmd_test(n, ours):
    Z = rows(n)
    X, Y = np.split(Z, 2)

    def by_hand():
        contrasts = np.where(np.array(orders(n, 49)) < n // 2, 2 / n, -2 / n)
        return np.einsum("pi,pi->p", contrasts @ k(Z), contrasts)[1:]

    if ours:
        return lambda: geometry.mmd_test(X, Y, **RBF, **PERMUTATIONS).null_distribution
    return by_hand


@case("Dependence", GROUP, SIZES, ["hsic", "alignment"], dense_peer=True)
def dependence(n, ours, name):
    X, Y = rows(n), targets(n, 2)

    def by_hand():
        K, L = centered(k(X)), k(Y)
        if name == "hsic":
            return np.vdot(K, L) / n**2
        return np.vdot(K, L) / np.linalg.norm(K) / np.linalg.norm(centered(L))

    return (lambda: getattr(geometry, name)(X, Y, **RBF)) if ours else by_hand


@case("49 permutations", GROUP, STORABLE, ["hsic_test", "alignment_test"])
def dependence_test(n, ours, name):
    X, Y = rows(n), targets(n, 2)

    def by_hand():
        K, L = centered(k(X)), centered(k(Y))
        scale = n**2 if name == "hsic_test" else np.linalg.norm(K) * np.linalg.norm(L)
        return np.array([np.vdot(K, L[p].take(p, axis=1)) for p in orders(n, 49)][1:]) / scale

    if ours:
        return lambda: getattr(geometry, name)(X, Y, **RBF, **PERMUTATIONS).null_distribution
    return by_hand


@case("validity", GROUP, STORABLE, tolerance=1e-4)
def validity(n, ours):
    K = k(rows(n))
    if ours:
        return lambda: geometry.validity(K).smallest_eigenvalue
    return lambda: np.allclose(K, K.T) * linalg.eigvalsh(K)[0]


@case("explicit_features", GROUP, STORABLE)
def explicit_features(n, ours):
    K = k(rows(n))

    def by_hand():
        values, vectors = linalg.eigh(K, driver="evd")
        return abs((vectors * np.sqrt(values))[:, :-4:-1])

    return (lambda: abs(geometry.explicit_features(K)[:, :3])) if ours else by_hand
