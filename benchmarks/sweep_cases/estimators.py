"""Fits and predictions. Peers are scikit-learn's estimators, or NumPy over its kernels."""

import functools
from types import SimpleNamespace

import numpy as np
from scipy import linalg, special
from sklearn import decomposition, gaussian_process, kernel_approximation, kernel_ridge
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from test_kmeans import lloyd

import mercer

from .matrices import centered
from .table import FORMS, GAMMA, PLAIN, RBF, SIZES, STORABLE, case, formed, labels, rows, targets

FIT, QUERIES, ONE_QUERY = "fit", "predict, transform", "the same for one row"
ALPHA = 0.3
SKLEARN = SimpleNamespace(
    KernelRidge=kernel_ridge.KernelRidge,
    KernelPCA=decomposition.KernelPCA,
    Nystroem=kernel_approximation.Nystroem,
)


def library(ours):
    return mercer if ours else SKLEARN


@case("Ridge fit", FIT, SIZES[2:], [PLAIN, "1 feature", "tiny gamma"], 1e-5, dense_peer=True)
@case("Ridge fit", FIT, STORABLE, FORMS, 1e-5)
def ridge_fit(n, ours, form):
    (X, gamma), y = formed(form, n), targets(n)
    model = library(ours).KernelRidge(ALPHA, kernel="rbf", gamma=gamma)
    return lambda: model.fit(X, y).dual_coef_


@case(
    "Ridge fit", FIT, STORABLE, ["200 targets", "precomputed", "weights", "linear", "sigmoid"], 1e-5
)
def other_ridge_fits(n, ours, option):
    X, y = rows(n), targets(n, 200 if option == "200 targets" else None)
    kernel = option if option in ("precomputed", "linear", "sigmoid") else "rbf"
    X = rbf_kernel(X, gamma=GAMMA) if option == "precomputed" else X
    weights = np.linspace(0.5, 2, n) if option == "weights" else None
    model = library(ours).KernelRidge(ALPHA, kernel=kernel, gamma=GAMMA)
    return lambda: model.fit(X, y, weights).dual_coef_


@case("Ridge classifier fit", FIT, STORABLE, tolerance=1e-5)
def classifier_fit(n, ours):
    X, y = rows(n), labels(n)
    if ours:
        model = mercer.KernelRidgeClassifier(ALPHA, fit_intercept=False, **RBF)
        return lambda: model.fit(X, y).dual_coef_
    model = SKLEARN.KernelRidge(ALPHA, **RBF)
    return lambda: model.fit(X, np.where(y[:, None] == np.unique(y), 1.0, -1)).dual_coef_


@case("RidgeCV fit, 7 alphas", FIT, STORABLE)
def ridge_cv_fit(n, ours):
    X, y, alphas = rows(n), targets(n), np.logspace(-3, 1, 7)

    def by_eigenpairs():
        values, vectors = linalg.eigh(rbf_kernel(X, gamma=GAMMA), driver="evd")
        inverses = 1 / (values[:, None] + alphas)
        residuals = vectors @ (inverses * (y @ vectors)[:, None]) / (vectors**2 @ inverses)
        return (residuals**2).mean(axis=0)

    model = mercer.KernelRidgeCV(alphas, **RBF)
    return (lambda: model.fit(X, y).mse_path_.ravel()) if ours else by_eigenpairs


@case("PCA(5) fit", FIT, SIZES[2:], [PLAIN], dense_peer=True)
@case("PCA(5) fit", FIT, STORABLE, [PLAIN, "sparse", "float32", "tiny gamma", "precomputed"])
def pca_fit(n, ours, form):
    X, gamma = (rbf_kernel(rows(n)), None) if form == "precomputed" else formed(form, n)
    kernel = "precomputed" if form == "precomputed" else "rbf"
    model = library(ours).KernelPCA(5, kernel=kernel, gamma=gamma, random_state=0)
    return lambda: model.fit(X).eigenvalues_


@case("PCA fit, all components", FIT, STORABLE, ["linear", "rbf"])
def full_pca_fit(n, ours, kernel):
    X, model = rows(n), library(ours).KernelPCA(kernel=kernel, gamma=GAMMA)
    return lambda: model.fit(X).eigenvalues_[:20]


@case("Nystroem(90) fit", FIT)
def nystroem_fit(n, ours):
    X, model = rows(n), library(ours).Nystroem(n_components=90, random_state=0, **RBF)
    return lambda: model.fit(X).normalization_


@case("Perceptron, 1 pass", FIT, options=["fit", "partial_fit"], dense_peer=True)
def perceptron_fit(n, ours, method):
    X, signs = rows(n), np.where(targets(n) > 0, 1.0, -1)

    def by_mistakes():
        K, coef, scores = rbf_kernel(X, gamma=GAMMA), np.zeros(n), np.zeros(n)
        for i, sign in enumerate(signs.tolist()):
            if sign * scores[i] <= 0:
                coef[i] = sign
                scores += sign * (K[i] + 1)
        return np.flatnonzero(coef)[:20]

    def fit():
        model = mercer.KernelPerceptron(max_iter=1, shuffle=False, **RBF)
        model.fit(X, signs) if method == "fit" else model.partial_fit(X, signs, [-1, 1])
        return model.support_[:20]

    return fit if ours else by_mistakes


@case("k-means fit, 6 clusters, 4 starts", FIT, tolerance=0.03, dense_peer=True)
def kmeans_fit(n, ours):
    X, model = rows(n), mercer.KernelKMeans(6, n_init=4, random_state=0, **RBF)

    def restarts():
        K, rng = rbf_kernel(X, gamma=GAMMA), np.random.default_rng(0)
        return min(lloyd(K, 6, rng, incremental=True)[0] for _ in range(4))

    return (lambda: model.fit(X).inertia_) if ours else restarts


@case("Discriminant fit", FIT, STORABLE, tolerance=1e-5)
def discriminant_fit(n, ours):
    X, y = rows(n), labels(n)

    def by_ridge():
        indicators = np.eye(4)[y] / np.sqrt(np.bincount(y))
        indicators -= indicators.mean(axis=0)
        K = centered(rbf_kernel(X, gamma=GAMMA))
        coef = linalg.solve(K + ALPHA * np.eye(n), indicators, assume_a="pos")
        shares = linalg.eigvalsh(indicators.T @ (K @ coef))[:0:-1]
        return shares / (1 - shares)

    model = mercer.KernelDiscriminantAnalysis(alpha=ALPHA, **RBF)
    return (lambda: model.fit(X, y).eigenvalues_) if ours else by_ridge


def queries(title, sizes=SIZES, options=None):
    """Registers ``function(n, ours, count)`` for 500 queries, and for one."""

    def register(function):
        for count, group in (500, QUERIES), (1, ONE_QUERY):

            def make(n, ours, *option, count=count):
                return function(n, ours, count, *option)

            case(f"{title} of {count}", group, sizes, options, 1e-5)(make)
        return function

    return register


def grown(model, X, coef):
    """A ridge model with more rows. A prediction's time does not depend on the coefficients."""
    model.X_fit_, model.dual_coef_ = X, coef
    return model


@queries("Ridge predict", options=[PLAIN, "5,000 features", "sparse", "float32", "DataFrame"])
def ridge_predict(n, ours, count, form):
    (X, gamma), Z = formed(form, n), formed(form, count, seed=1)[0]
    model = library(ours).KernelRidge(kernel="rbf", gamma=gamma).fit(X[:50], targets(50))
    grown(model, X.to_numpy().copy() if form == "DataFrame" else X, targets(n))
    return lambda: model.predict(Z)


@queries("Precomputed ridge predict", STORABLE)
def precomputed_predict(n, ours, count):
    model = library(ours).KernelRidge(kernel="precomputed").fit(rbf_kernel(rows(n)), targets(n))
    K = rbf_kernel(rows(count, seed=1), rows(n))
    return lambda: model.predict(K)


@queries("Ridge predict with std", STORABLE)
def ridge_std(n, ours, count):
    kernel = gaussian_process.kernels.RBF((2 * GAMMA) ** -0.5)
    theirs = gaussian_process.GaussianProcessRegressor(kernel, alpha=ALPHA, optimizer=None)
    model = (mercer.KernelRidge(ALPHA, **RBF) if ours else theirs).fit(rows(n), targets(n))
    Z = rows(count, seed=1)
    model.predict(Z, return_std=True)
    return lambda: model.predict(Z, return_std=True)[1]


@queries("Spectrum(5) ridge predict", STORABLE)
def string_predict(n, ours, count):
    letters = np.random.default_rng(0).choice(list("acgt"), (n + count, 150))
    texts = ["".join(row) for row in letters]
    if ours:
        model = mercer.KernelRidge(kernel=mercer.kernels.Spectrum(5)).fit(texts[:n], targets(n))
        return lambda: model.predict(texts[n:])
    counter = CountVectorizer(analyzer="char", ngram_range=(5, 5), dtype=float).fit(texts)
    model = SKLEARN.KernelRidge().fit(counter.transform(texts[:n]).toarray(), targets(n))
    return lambda: model.predict(counter.transform(texts[n:]))


@queries("PCA(5)", STORABLE, ["transform", "inverse_transform"])
def pca_queries(n, ours, count, method):
    model = library(ours).KernelPCA(5, fit_inverse_transform=method != "transform", **RBF)
    Z = rows(count, seed=1)
    if method == "transform":
        model.fit(rows(n))
        return lambda: abs(model.transform(Z))
    projections = model.fit(rows(n)).transform(Z)
    # Ours has an intercept, so only the shapes compare.
    return lambda: model.inverse_transform(projections).shape


@case("Nystroem(90) transform of n", QUERIES, SIZES[1:], tolerance=1e-5)
def nystroem_transform_all(n, ours):
    return nystroem_transform(100, ours, n)


@queries("Nystroem(90) transform", SIZES[:1])
def nystroem_transform(n, ours, count):
    model = library(ours).Nystroem(n_components=90, random_state=0, **RBF).fit(rows(n))
    Z = rows(count, seed=1)
    return lambda: model.transform(Z)


@functools.cache
def fitted(name, n):
    model = {
        "Ridge classifier": mercer.KernelRidgeClassifier(10, **RBF),
        "Perceptron": mercer.KernelPerceptron(max_iter=1, **RBF),
        "k-means": mercer.KernelKMeans(6, n_init=1, random_state=0, **RBF),
        "Discriminant": mercer.KernelDiscriminantAnalysis(alpha=10, **RBF),
    }[name]
    return model.fit(rows(n), labels(n))


@queries("Ridge classifier predict")
def classifier_predict(n, ours, count):
    model, Z = fitted("Ridge classifier", n), rows(count, seed=1)

    def by_hand():
        scores = rbf_kernel(Z, model.X_fit_, GAMMA) @ model.dual_coef_ + model.intercept_
        return model.classes_[scores.argmax(axis=1)]

    return (lambda: model.predict(Z)) if ours else by_hand


@queries("Perceptron decision_function")
def perceptron_scores(n, ours, count):
    model, Z = fitted("Perceptron", n), rows(count, seed=1)

    def by_hand():
        return rbf_kernel(Z, model.support_vectors_, GAMMA) @ model.dual_coef_.T + model.intercept_

    return (lambda: model.decision_function(Z)) if ours else by_hand


@queries("k-means", options=["predict", "transform"])
def kmeans_queries(n, ours, count, method):
    model, Z = fitted("k-means", n), rows(count, seed=1)
    if ours:
        return lambda: getattr(model, method)(Z)
    coef = model.dual_coef_.toarray()
    norms = np.einsum("ic,ic->c", coef, mercer.GramOperator(model.X_fit_, **RBF) @ coef)

    def by_hand():
        squares = 1 + norms - 2 * (rbf_kernel(Z, model.X_fit_, GAMMA) @ coef)
        return squares.argmin(axis=1) if method == "predict" else np.sqrt(squares)

    return by_hand


@queries("Discriminant", options=["transform", "predict_proba"])
def discriminant_queries(n, ours, count, method):
    model, Z = fitted("Discriminant", n), rows(count, seed=1)
    if ours:
        return lambda: getattr(model, method)(Z)
    offset = (model.transform(Z[:1]) - rbf_kernel(Z[:1], model.X_fit_, GAMMA) @ model.dual_coef_)[0]
    biases = np.log(model.priors_) - (model.means_**2).sum(axis=1) / 2

    def by_hand():
        places = rbf_kernel(Z, model.X_fit_, GAMMA) @ model.dual_coef_ + offset
        if method == "transform":
            return places
        return special.softmax(places @ model.means_.T + biases, axis=1)

    return by_hand


@case("Of 500", QUERIES, SIZES[1:2], ["Ridge score", "k-means score", "predict_log_proba"], 1e-5)
def other_queries(n, ours, method):
    Z, y = rows(500, seed=1), targets(500)
    if method == "Ridge score":
        model = library(ours).KernelRidge(**RBF).fit(rows(n), targets(n))
        return lambda: model.score(Z, y)
    if method == "k-means score":
        model, distances = fitted("k-means", n), kmeans_queries(n, False, 500, "transform")
        return (lambda: model.score(Z)) if ours else lambda: -(distances().min(axis=1) ** 2).sum()
    model, chances = fitted("Discriminant", n), discriminant_queries(n, False, 500, "predict_proba")
    return (lambda: model.predict_log_proba(Z)) if ours else lambda: np.log(chances())


@case("fit_transform", FIT, STORABLE, ["KernelPCA", "Nystroem"], 1e-5)
def fit_transform(n, ours, name):
    X, model = rows(n), getattr(library(ours), name)(n_components=40, random_state=0, **RBF)
    return lambda: abs(model.fit_transform(X)[:, :5])


@case("Nystroem ridge fit, 90 centres", FIT, tolerance=1e-2)
def nystroem_ridge_fit(n, ours):
    X, y, centres = rows(n), targets(n), {"n_components": 90, "random_state": 0, **RBF}
    model = mercer.KernelRidge(ALPHA, solver="nystroem", fit_intercept=True, **centres)
    if not ours:
        model = make_pipeline(SKLEARN.Nystroem(**centres), Ridge(ALPHA))
    return lambda: model.fit(X, y).predict(X[:50])
