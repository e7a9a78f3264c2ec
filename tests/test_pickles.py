"""What earlier releases stored still opens and gives the same results.

``python tests/test_pickles.py NAME`` adds a file for a new format. Old files are never rewritten.
"""

import pickle
import pickletools
import sys
from pathlib import Path

import numpy as np
import pytest

import mercer
from mercer import kernels

FOLDER = Path(__file__).parent / "pickles"
PATH_GRAPH = np.eye(4, k=1) + np.eye(4, k=-1)


def all_kernels(X):
    """One of each class, with samples that it takes."""
    strings, trees = ["gatta", "cata", ""], ["(S (A a) (B b))", "(S (A a) (B c))"]
    graphs = [(PATH_GRAPH, list("abab")), (1 - np.eye(3), list("aab"))]
    categories = np.round(X * 2)
    nested = (2 * kernels.Gaussian() + kernels.Linear().exp().normalized() ** 2).scaled([1, 2, 3])
    special = [
        (kernels.Spectrum(2), strings),
        (kernels.AllSubsequences(), strings),
        (kernels.GapWeighted(2, 0.5), strings),
        (kernels.CoRootedSubtrees(), trees),
        (kernels.AllSubtrees(0.5), trees),
        (kernels.RandomWalk(0.05), graphs),
        (kernels.WeisfeilerLehman(2), graphs),
        (kernels.Diffusion(PATH_GRAPH, 0.3), [0, 1, 3]),
        (kernels.Bilinear(np.diag([1.0, 2, 3])), X),
        (kernels.Bayesian.from_labels(categories, X[:, 0] > 0.5), categories),
        (kernels.Custom(np.inner), X),
        (kernels.Linear().weighted(np.ravel).compose(np.sqrt).on([1]), X),
        (nested, X),
    ]
    made = {type(kernel).__name__ for kernel, _ in special}
    wrappers = {"Sum", "Product", "Exponentiation", "Exp", "Normalized", "Weighted", "Composed"}
    plain = sorted(set(kernels.__all__) - made - wrappers - {"Kernel", "formulas"})
    return special + [(getattr(kernels, name)(), X) for name in plain]


def all_models(X):
    y, labels = np.sin(3 * X[:, 0]), (3 * X[:, 1]).astype(int)
    rbf = {"kernel": "rbf"}
    return [
        mercer.KernelRidge(0.1, **rbf).fit(X, y),
        mercer.KernelRidge(0.1, fit_intercept=True).fit(X, X[:, ::-1], 1 + y),
        mercer.KernelRidge(0.1, solver="nystroem", n_components=5, **rbf).fit(X, y),
        mercer.KernelRidgeCV(gammas=[1, 2], **rbf).fit(X, y),
        mercer.KernelRidgeClassifier(**rbf).fit(X, labels),
        mercer.KernelPCA(3, fit_inverse_transform=True, **rbf).fit(X),
        mercer.KernelPerceptron(**rbf).fit(X, labels),
        mercer.KernelKMeans(3, **rbf).fit(X),
        mercer.KernelDiscriminantAnalysis(**rbf).fit(X, labels),
        mercer.Nystroem(n_components=5).fit(X),
    ]


def results(stored, samples):
    if isinstance(stored, kernels.Kernel):
        return [stored(samples)]
    methods = ["predict", "decision_function", "predict_proba", "transform"]
    found = [getattr(stored, name)(samples) for name in methods if hasattr(stored, name)]
    if isinstance(stored, mercer.KernelPCA):
        found.append(stored.inverse_transform(samples))
    if isinstance(stored, mercer.KernelRidge) and stored.solver != "nystroem":
        found.append(stored.predict(samples, return_std=True)[1])
    if isinstance(stored, mercer.KernelPerceptron):
        found.append(stored.partial_fit(samples, [2, 1, 0, 0]).decision_function(samples))
    return found


def make_pickle():
    X, queries = np.split(np.random.default_rng(0).random((16, 3)), [12])
    cases = all_kernels(queries) + [(model, queries) for model in all_models(X)]
    copies = pickle.loads(pickle.dumps(cases))
    return pickle.dumps(
        [(*case, results(*copy)) for case, copy in zip(cases, copies, strict=True)], 4
    )


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
def test_stored_objects_give_their_stored_results(path):
    for stored, samples, expected in pickle.loads(path.read_bytes()):
        for actual, wanted in zip(results(stored, samples), expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-9, atol=1e-11, err_msg=repr(stored))


def test_pickles_name_only_public_modules():
    words = {argument for _, argument, _ in pickletools.genops(make_pickle())}
    modules = {word for word in words if isinstance(word, str) and word.startswith("mercer")}
    assert modules == {"mercer", "mercer.kernels"}


if __name__ == "__main__":
    with (FOLDER / f"{sys.argv[1]}.pickle").open("xb") as file:
        file.write(make_pickle())
