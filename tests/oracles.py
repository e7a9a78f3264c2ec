"""Naive kernels, and the accuracy contract as an assertion.

The formulas take differences first, so float64 keeps them far within the contract. Where its range
or its digits run out, `in_mpmath` runs the same formulas on other numbers.
"""

import mpmath
import numpy as np
from scipy import linalg, sparse

from mercer import kernels

TOLERANCE = {np.dtype(np.float64): 1e-12, np.dtype(np.float32): 1e-5}

mp = mpmath.mp.clone()
mp.dps = 25
# On an array of objects, a NumPy function calls the method of its own name.
for name in "cos", "exp", "hypot", "log1p", "sin":
    setattr(mp.mpf, name, lambda *numbers, name=name: getattr(mp, name)(*numbers))


def extended(X):
    """A dense copy in float64, unless it holds mpmath's numbers."""
    X = np.asarray(X.toarray() if sparse.issparse(X) else X)
    return X.astype(np.promote_types(X.dtype, float))


def in_mpmath(oracle):
    return lambda X, Y: oracle(extended(X) * mp.one, extended(Y) * mp.one)


def summed(term, X, Y):
    X, Y = extended(X), extended(Y)
    return np.array([term(x, Y).sum(axis=1) for x in X]).reshape(len(X), len(Y))


def dot(X, Y):
    return summed(np.multiply, X, Y)


def squared(X, Y):
    return summed(lambda x, y: (x - y) ** 2, X, Y)


def chi2(X, Y):
    return summed(lambda x, y: (x - y) ** 2 / np.where(x + y > 0, x + y, 1), X, Y)


def cosine(X, Y):
    norms = np.outer(*(np.sqrt((extended(Z) ** 2).sum(axis=1)) for Z in (X, Y)))
    return dot(X, Y) / np.where(norms > 0, norms, 1)


def matern_5_2(X, Y, length_scale):
    z = np.sqrt(5 * squared(X, Y)) / length_scale
    return (1 + z + z * z / 3) * np.exp(-z)


def centered(cross, train):
    return cross - cross.mean(axis=1, keepdims=True) - train.mean(axis=0) + train.mean()


def bordered_solution(K, y, shift):
    ones = np.ones((len(K), 1))
    system = np.block([[K + np.diag(shift), ones], [ones.T, 0]])
    solution = linalg.solve(system, np.concatenate([y, np.zeros_like(y[:1])]))
    return solution[:-1], solution[-1]


def basic_kernels(gamma):
    """Names, kernels and oracles, covering every metric and the usual formulas."""
    return {
        "linear": (kernels.Linear(0.5), lambda X, Y: dot(X, Y) + 0.5),
        "polynomial": (kernels.Polynomial(3, gamma), lambda X, Y: (gamma * dot(X, Y) + 1) ** 3),
        "sigmoid": (kernels.Sigmoid(gamma, 0.2), lambda X, Y: np.tanh(gamma * dot(X, Y) + 0.2)),
        "cosine": (kernels.Cosine(), cosine),
        "gaussian": (kernels.Gaussian(gamma), lambda X, Y: np.exp(-gamma * squared(X, Y))),
        "exponential": (
            kernels.Exponential(gamma),
            lambda X, Y: np.exp(-gamma * np.sqrt(squared(X, Y))),
        ),
        "laplacian": (
            kernels.Laplacian(gamma),
            lambda X, Y: np.exp(-gamma * summed(lambda x, y: abs(x - y), X, Y)),
        ),
        "matern": (kernels.Matern(gamma**-0.5, 2.5), lambda X, Y: matern_5_2(X, Y, gamma**-0.5)),
        "chi2": (kernels.Chi2(gamma), lambda X, Y: np.exp(-gamma * chi2(X, Y))),
        "additive_chi2": (kernels.AdditiveChi2(), lambda X, Y: -chi2(X, Y)),
    }


def assert_meets_contract(kernel, oracle, X, Y=None):
    """Each entry is within tolerance, relative to sqrt(K_ii K_jj) or else to the largest entry."""
    actual = kernel(X, Y)
    other = X if Y is None else Y
    exact = oracle(X, other)
    if kernel.definiteness(X.shape[1]) == "positive":
        diagonals = [[oracle(z[None], z[None])[0, 0] for z in extended(Z)] for Z in (X, other)]
        scale = np.outer(*map(np.sqrt, diagonals))
    else:
        scale = abs(exact).max()
    assert np.all(scale < np.inf), "the oracle overflows"
    assert actual.dtype == np.result_type(X.dtype, other.dtype)
    excess = abs(actual - exact) - TOLERANCE[actual.dtype] * scale
    assert (excess <= 0).all(), f"{kernel!r} is off by {float(abs(actual - exact).max()):.3g}"
    if Y is None:
        assert (actual == actual.T).all()
