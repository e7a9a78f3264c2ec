"""Gram matrices, centering and the operator."""

import numpy as np
from sklearn.metrics.pairwise import pairwise_kernels, polynomial_kernel, rbf_kernel
from sklearn.preprocessing import KernelCenterer

import mercer

from .table import FEATURES, FORMS, GAMMA, PLAIN, RBF, SIZES, STORABLE, case, formed, rows

GRAM, STORED, OPERATOR = "gram", "center, normalize", "GramOperator"
NAMES = ["linear", "poly", "sigmoid", "cosine", "laplacian", "chi2", "additive_chi2"]


def named(ours, X, Y, kernel, **params):
    function = mercer.gram if ours else pairwise_kernels
    return lambda: function(X, Y, kernel, **params)


@case("k(X)", GRAM, SIZES[2:], dense_peer=True, options=[PLAIN])
@case("k(X)", GRAM, STORABLE, FORMS)
def square(n, ours, form):
    X, gamma = formed(form, n)
    return named(ours, X, None, "rbf", gamma=gamma)


@case("k(X, 37 rows)", GRAM, SIZES[1:], FORMS)
def tall(n, ours, form):
    X, gamma = formed(form, n)
    return named(ours, X, formed(form, 37, seed=1)[0], "rbf", gamma=gamma)


@case("k(1 row, X)", GRAM, SIZES[::2], [PLAIN, "5,000 features", "sparse"])
def one_row(n, ours, form):
    X, gamma = formed(form, n)
    return named(ours, formed(form, 1, seed=1)[0], X, "rbf", gamma=gamma)


@case("k(X, 300 rows)", GRAM, SIZES[::2], NAMES)
def other_names(n, ours, name):
    return named(ours, abs(rows(n)), abs(rows(300, seed=1)), name)


def cubic_diagonal(X):
    return (np.einsum("ij,ij->i", X, X) / FEATURES + 1) ** 3


@case("diag, polynomial", GRAM)
def diagonal(n, ours):
    X, kernel = rows(n), mercer.kernels.Polynomial()
    return (lambda: kernel.diag(X)) if ours else lambda: cubic_diagonal(X)


def normalized(K):
    scales = K.diagonal() ** -0.5
    K *= scales
    K *= scales[:, None]
    return K


@case("gram(normalize=True), polynomial", GRAM, STORABLE)
def gram_normalized(n, ours):
    X = rows(n)
    if ours:
        return lambda: mercer.gram(X, kernel="poly", normalize=True)
    return lambda: normalized(polynomial_kernel(X))


def centered(K):
    return KernelCenterer().fit(K).transform(K, copy=False)


@case("gram(center=True)", GRAM, STORABLE, [PLAIN, "float32"])
def gram_centered(n, ours, form):
    X = formed(form, n)[0]
    if ours:
        return lambda: mercer.gram(X, center=True, **RBF)
    return lambda: centered(rbf_kernel(X, gamma=GAMMA))


@case("center(K)", STORED, STORABLE, [PLAIN, "float32"])
def center(n, ours, form):
    K = rbf_kernel(formed(form, n)[0])
    return (lambda: mercer.center(K)) if ours else lambda: KernelCenterer().fit_transform(K)


@case("center(300 x n block)", STORED, STORABLE)
def center_block(n, ours):
    centerer, K = KernelCenterer().fit(rbf_kernel(rows(n))), rbf_kernel(rows(300, seed=1), rows(n))
    if ours:
        return lambda: mercer.center(K, train_means=centerer.K_fit_rows_)
    return lambda: centerer.transform(K)


@case("normalize(K)", STORED, STORABLE)
def normalize(n, ours):
    K = polynomial_kernel(rows(n))
    return (lambda: mercer.normalize(K)) if ours else lambda: normalized(K.copy())


def banded_product(X, Y, V, gamma=GAMMA):
    """Bands that stay in cache are faster than the whole matrix, and fit in memory."""
    step = max(2_000_000 // Y.shape[0], 128)
    return np.concatenate(
        [rbf_kernel(X[i : i + step], Y, gamma) @ V for i in range(0, X.shape[0], step)]
    )


@case("A @ V", OPERATOR, options=["1 column", "200 columns"])
def product(n, ours, columns):
    X = rows(n)
    V, A = rows(n, int(columns.split()[0]), seed=1), mercer.GramOperator(X, **RBF)
    return (lambda: A @ V) if ours else lambda: banded_product(X, X, V)


@case("A.T @ v for 500 rows", OPERATOR, options=[PLAIN, "sparse"])
def transposed_product(n, ours, form):
    (X, gamma), Y, v = formed(form, n), formed(form, 500, seed=1)[0], rows(n, 1)[:, 0]
    A = mercer.GramOperator(X, Y, "rbf", gamma=gamma)
    return (lambda: A.T @ v) if ours else lambda: banded_product(Y, X, v, gamma)


@case("A.centered() @ v", OPERATOR, STORABLE)
def centered_product(n, ours):
    X, v = rows(n), rows(n, 1)[:, 0]
    A = mercer.GramOperator(X, **RBF)
    return (lambda: A.centered() @ v) if ours else lambda: centered(rbf_kernel(X, X, GAMMA)) @ v


@case("A[50 rows, :]", OPERATOR)
def block(n, ours):
    X, chosen = rows(n), np.arange(50) * 2
    A = mercer.GramOperator(X, **RBF)
    return (lambda: A[chosen, :]) if ours else lambda: rbf_kernel(X[chosen], X, GAMMA)


@case("A.diagonal(), polynomial", OPERATOR)
def operator_diagonal(n, ours):
    X = rows(n)
    return mercer.GramOperator(X, kernel="poly").diagonal if ours else lambda: cubic_diagonal(X)


@case("A.toarray()", OPERATOR, STORABLE)
def toarray(n, ours):
    X = rows(n)
    return mercer.GramOperator(X, **RBF).toarray if ours else lambda: rbf_kernel(X, gamma=GAMMA)
