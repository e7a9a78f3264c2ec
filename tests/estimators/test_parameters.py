"""No parameter is silently ignored, and each means what it does in scikit-learn."""

import inspect

import dask.array as da
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.base import clone
from sklearn.gaussian_process.kernels import RBF
from sklearn.linear_model import RidgeClassifier
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import mercer
from mercer import geometry, kernels

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(60, 3)), RNG.normal(2, 3, (20, 3))
y = (X[:, 0] + RNG.normal(size=60) > 0).astype(int)
ESTIMATORS = [getattr(mercer, name) for name in mercer.__all__ if name.startswith(("Kernel", "Ny"))]
RULES = {
    "median": lambda Z: 1 / np.median(pdist(Z, "sqeuclidean")),
    "scale": lambda Z: 1 / (Z.shape[1] * Z.var()),
}


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    ("name", "value"), [("gamma", 5), ("gamma", "scale"), ("degree", 2), ("coef0", 0)]
)
def test_a_kernel_object_takes_no_parameters_of_names(kind, name, value):
    for kernel in kernels.Polynomial(), RBF():
        with pytest.raises(ValueError, match=f"kernel__{name}"):
            kind(kernel=kernel, **{name: value}).fit(X, y)
    kind(kernel="linear", **{name: value}).set_params(**few_components(kind)).fit(X, y)


def few_components(kind):
    return {"n_components": 5} if kind is mercer.Nystroem else {}


def test_a_search_over_an_ignored_gamma_fails():
    with pytest.raises(ValueError, match="kernel__gamma"):
        GridSearchCV(mercer.KernelRidge(kernel=kernels.Gaussian()), {"gamma": [1, 2]}).fit(X, y)


def test_other_parameters_that_could_have_no_effect():
    with pytest.warns(UserWarning, match='n_components=9 has no effect without solver="nystroem"'):
        mercer.KernelRidge(n_components=9).fit(X, y)
    with pytest.warns(UserWarning, match="n_components=9 has no effect beside given landmarks"):
        mercer.Nystroem(n_components=9, landmarks=Y).fit(X)
    with pytest.raises(ValueError, match="kernel_params"):
        mercer.Nystroem(np.dot, gamma=1).fit(X)
    with pytest.raises(ValueError, match="either gamma=1 or gammas"):
        mercer.KernelRidgeCV(kernel="rbf", gamma=1, gammas=[2, 3]).fit(X, y)
    with pytest.raises(ValueError, match="groups needs a splitter"):
        mercer.KernelRidgeCV().fit(X, y, groups=y)
    with pytest.raises(ValueError, match="only one of gamma, sigma and relative_gamma"):
        kernels.Gaussian(1, relative_gamma=2)
    assert mercer.gram([[1]], kernel=lambda a, b, n_jobs: n_jobs, n_jobs=7) == 7


@pytest.mark.parametrize("rule", RULES)
def test_rules_for_gamma_work_wherever_a_name_is_taken(rule):
    named, gamma = {"kernel": "rbf", "gamma": rule}, RULES[rule]
    for kind in ESTIMATORS:
        model = kind(**named, **few_components(kind)).fit(X, y)
        assert model.kernel_.gamma == pytest.approx(gamma(X))
    features = mercer.Nystroem(kernel_params={"gamma": rule}, n_components=5).fit(X)
    assert features.kernel_.gamma == pytest.approx(gamma(X))
    expected = rbf_kernel(Y, X, gamma(X))
    assert_allclose(mercer.gram(Y, X, **named), expected)
    assert_allclose(mercer.gram(sparse.csr_array(Y), sparse.csr_array(X), **named), expected)
    assert_allclose(
        mercer.gram(da.from_array(Y), da.from_array(X, 25), **named).compute(), expected
    )
    assert_allclose(mercer.GramOperator(Y, X, **named).toarray(), expected)
    assert_allclose(geometry.distances(Y, X, squared=True, **named), 2 - 2 * expected)
    assert_allclose(geometry.center_of_mass(X, **named).project(Y), expected.mean(axis=1))
    pooled = geometry.squared_mmd(X, Y, kernel="rbf", gamma=gamma(np.vstack([X, Y])))
    assert geometry.squared_mmd(X, Y, **named) == pytest.approx(pooled)
    assert geometry.mmd_test(X, Y, n_permutations=1, **named).statistic == pytest.approx(pooled)
    apart = {"kernel": kernels.Gaussian(gamma(X[:20])), "kernel_y": kernels.Gaussian(gamma(Y))}
    assert geometry.hsic(X[:20], Y, **named) == pytest.approx(geometry.hsic(X[:20], Y, **apart))


def test_scale_is_scikit_learns():
    for rows in sparse.csr_matrix(X * (X > 0)), X + 1e6, np.full((60, 3), 0.5):
        found = mercer.KernelRidge(kernel="poly", gamma="scale").fit(rows, y).kernel_.gamma
        assert found == pytest.approx(SVC().fit(rows, y)._gamma)


def test_a_rule_is_refused_where_it_means_nothing():
    with pytest.raises(ValueError, match='"median" or "scale"'):
        mercer.gram(X, kernel="rbf", gamma="mean")
    with pytest.raises(TypeError, match="takes no parameter gamma"):
        mercer.gram(X, kernel="linear", gamma="scale")


def test_gaussian_takes_a_length_scale_for_each_feature():
    ours, theirs = kernels.Gaussian(sigma=[1, 2, 3]), RBF([1, 2, 3])
    for found, expected in zip(
        ours(X, eval_gradient=True), theirs(X, eval_gradient=True), strict=True
    ):
        assert_allclose(found, expected, atol=1e-12)
    assert_allclose(ours.clone_with_theta(np.zeros(3))(X), RBF()(X))
    scaled = kernels.Gaussian(0.5, gamma_bounds="fixed").scaled([1, 2, 3])
    assert_allclose(scaled(X, eval_gradient=True)[1], ours(X, eval_gradient=True)[1], atol=1e-12)


@pytest.mark.parametrize(
    "kernel", [kernels.Bayesian(), 2 * kernels.Bayesian().on(slice(1, None)).normalized()]
)
def test_bayesian_counts_only_the_training_labels(rng, kernel):
    table, labels = rng.integers(0, 100, (400, 12)), rng.integers(0, 2, 400)
    model = mercer.KernelRidgeClassifier(kernel=kernel)
    assert cross_val_score(model, table, labels).mean() == pytest.approx(0.5, abs=0.08)
    assert model.fit(table, labels).score(table, labels) > 0.9
    assert "Bayesian()" in repr(model.kernel)
    tuned = mercer.KernelRidgeCV([1], kernel=kernel, cv=4).fit(table, labels)
    errors = cross_val_score(
        mercer.KernelRidge(kernel=kernel), table, labels, cv=4, scoring="neg_mean_squared_error"
    )
    assert tuned.best_score_ == pytest.approx(errors.mean())
    with pytest.raises(ValueError, match="Leave-one-out would score Bayesian"):
        mercer.KernelRidgeCV(kernel=kernel).fit(table, labels)


def test_bayesian_counts_weights_as_copies_and_needs_labels(rng):
    table, weights = rng.integers(0, 20, (60, 2)), rng.integers(0, 3, 60)
    model = mercer.KernelRidgeClassifier(kernel=kernels.Bayesian()).fit(table, y, weights)
    copies = kernels.Bayesian.from_labels(table.repeat(weights, axis=0), y.repeat(weights))
    assert_allclose(model.kernel_(table), copies(table))
    for use in kernels.Bayesian(), mercer.KernelPCA(kernel=kernels.Bayesian()).fit:
        with pytest.raises(ValueError, match="no probabilities until an estimator fits it"):
            use(table)


def test_groups_reach_the_splitter_as_in_ridge_cv():
    groups, options = np.arange(60) % 7, {"alphas": [0.1, 30, 300], "cv": GroupKFold(3)}
    direct = mercer.KernelRidgeCV(**options).fit(X, y, groups=groups)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline("passthrough", mercer.KernelRidgeCV(**options))
        assert_array_equal(routed.fit(X, y, groups=groups)[-1].mse_path_, direct.mse_path_)
        nested = cross_validate(routed, X, y, params={"groups": groups}, return_estimator=True)
    for found, (train, _) in zip(nested["estimator"], KFold().split(X), strict=True):
        expected = clone(direct).fit(X[train], y[train], groups=groups[train])
        assert_array_equal(found[-1].mse_path_, expected.mse_path_)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, lambda a: a.astype(bool).tolist()])
@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_several_labels_for_each_sample(form, class_weight):
    indicators = (X + 0.5 * X[:, ::-1] > 0.3).astype(int)
    ours = mercer.KernelRidgeClassifier(class_weight=class_weight).fit(X, form(indicators))
    theirs = RidgeClassifier(class_weight=class_weight).fit(X, indicators)
    assert_allclose(ours.decision_function(Y), theirs.decision_function(Y))
    assert_array_equal(sparse.csr_array(ours.predict(Y)).toarray(), theirs.predict(Y))
    assert ours.score(X, indicators) == theirs.score(X, indicators)
    assert ours.fit(X, y).predict(Y).shape == (20,)


@pytest.mark.parametrize("module", [mercer, kernels, geometry])
def test_the_source_of_every_public_name_can_be_read(module):
    for name in module.__all__:
        if not inspect.ismodule(member := getattr(module, name)):
            assert f" {name}" in inspect.getsource(member)


def test_a_search_cannot_set_a_relative_gamma_beside_gamma():
    model = mercer.KernelRidge(kernel=kernels.Gaussian(1)).set_params(kernel__relative_gamma=3)
    with pytest.raises(ValueError, match="only one of gamma, sigma and relative_gamma"):
        model.fit(X, y)


def test_a_stored_gaussian_drops_the_relative_gamma_that_it_ignored():
    stored = object.__new__(kernels.Gaussian)
    stored.__setstate__(vars(kernels.Gaussian(0.5)) | {"relative_gamma": 3})  # format 1
    assert_allclose(sklearn.clone(stored)(X), rbf_kernel(X, gamma=0.5))


def test_scale_sees_the_last_digits_of_long_integers():
    steps = 10 * np.arange(16).reshape(8, 2)
    for form in np.asarray, sparse.csr_array:
        model = mercer.KernelPCA(1, kernel="rbf", gamma="scale").fit(form(2**60 + steps))
        assert_allclose(model.kernel_.gamma, 1 / (2 * steps.var()))


def test_columns_of_two_other_classes_are_not_taken_for_indicators():
    with pytest.raises(ValueError, match="must hold 0 and 1"):
        mercer.KernelRidgeClassifier().fit(X, 1 + (X > 0))


def test_fit_predict_passes_the_labels_to_bayesian():
    labels = np.arange(12) % 2
    model = mercer.KernelKMeans(2, kernel=kernels.Bayesian(), random_state=0)
    clusters = model.fit_predict(labels[:, None], labels)
    assert_array_equal(clusters == clusters[1], labels)


def test_a_formula_from_a_mixin_inherits_no_shortcut():
    class Doubled:
        def formula(self, pair):
            return 2 * pair.dot()

    class Twice(Doubled, kernels.Linear):
        pass

    assert_allclose(geometry.distances([[0]], [[3]], kernel=Twice(), squared=True), 18)
