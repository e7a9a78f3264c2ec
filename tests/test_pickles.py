"""What earlier releases stored still opens and gives the same results.

``python tests/test_pickles.py NAME`` adds a file for a new format. Old files are never rewritten.
"""

import pickle
import pickletools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import mercer
from mercer import geometry, kernels
from mercer._runtime import formats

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


def kernels_with_features():
    """A stored weight goes with one place in the order of each one's features."""
    first, second = kernels.Linear(2).on([0]), kernels.Cosine().on([1, 2])
    return [first * second + 1, (first + second) ** 2, kernels.Polynomial(2).normalized()]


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
        *(mercer.KernelRidge(kernel=kernel).fit(X, y) for kernel in kernels_with_features()),
    ]


def centering_kernels():
    """Each way in which a kernel's formula for centering can differ from its plain one."""
    linear = kernels.Linear(0.5)
    return [
        linear,
        kernels.Polynomial(1, 0.7),
        kernels.Polynomial(2),
        kernels.Bilinear(np.diag([1.0, 2, 3]) + 0.5),
        kernels.Power(),
        kernels.Gaussian() + 3,
        2 * linear + kernels.Gaussian() * 3,
        linear * kernels.Gaussian(),
        linear.scaled([1, 2, 3]),
        linear.compose(np.sqrt),
        (linear * 2).on([0, 2]),
        linear.normalized(),
    ]


def centred_models(X, kernel):
    y, labels = np.sin(3 * X[:, 0]), np.arange(len(X)) % 3
    intercept = {"kernel": kernel, "fit_intercept": True}
    invertible = kernel.requires_vector_input
    return [
        mercer.KernelRidge([0.1, 1], **intercept).fit(X, X[:, :2], np.arange(len(X))),
        mercer.KernelRidge(solver="nystroem", n_components=5, **intercept).fit(X, y),
        mercer.KernelRidgeCV(**intercept).fit(X, y),
        mercer.KernelRidgeClassifier(kernel=kernel).fit(X, labels),
        mercer.KernelPCA(3, kernel=kernel, fit_inverse_transform=invertible).fit(X),
        mercer.KernelKMeans(3, kernel=kernel, random_state=0).fit(X),
        mercer.KernelDiscriminantAnalysis(kernel).fit(X, labels),
    ]


def models_of_other_input(X, queries):
    """Each with its queries: far from the origin, precomputed, sparse and text."""
    y, labels = np.sin(3 * X[:, 0]), np.arange(len(X)) % 3
    words = ["".join("acgt"[int(4 * value)] for value in row) * 2 for row in [*X, *queries]]
    graphs = [
        (PATH_GRAPH, ["ab"[value > 0.5] for value in [*row.tolist(), 1]]) for row in [*X, *queries]
    ]
    inputs = [
        ("linear", X + 1.7e9, queries + 1.7e9),
        ("precomputed", kernels.Gaussian()(X), kernels.Gaussian()(queries, X)),
        ("linear", sparse.csr_array(X * (X > 0.3)), sparse.csr_array(queries)),
        (kernels.Spectrum(2), words[: len(X)], words[len(X) :]),
        (kernels.Spectrum(1), words[: len(X)], words[len(X) :]),
        (kernels.WeisfeilerLehman(1), graphs[: len(X)], graphs[len(X) :]),
    ]
    cases = []
    for kernel, train, test in inputs:
        intercept = {"kernel": kernel, "fit_intercept": True}
        models = [
            mercer.KernelRidge(**intercept).fit(train, y),
            mercer.KernelRidge(solver="nystroem", n_components=5, **intercept).fit(train, y),
            mercer.KernelPCA(2, kernel=kernel).fit(train),
            mercer.KernelKMeans(3, kernel=kernel, random_state=0).fit(train),
            mercer.KernelDiscriminantAnalysis(kernel).fit(train, labels),
        ]
        cases += [(model, test) for model in models]
    return cases


def all_operators(X, queries):
    words = ["gatta", "cata", "tag"]
    plain = [
        mercer.GramOperator(X, kernel="rbf"),
        mercer.GramOperator(queries, X, kernel="poly").T,
        mercer.GramOperator(X.astype(np.float32), kernel="laplacian"),
        mercer.GramOperator(sparse.csr_array(X * (X > 0.3)), kernel="cosine"),
        mercer.GramOperator(words, words[:2], kernel=kernels.Spectrum(2)),
        mercer.GramOperator([0, 1, 3], kernel=kernels.Diffusion(PATH_GRAPH, 0.3)),
        mercer.GramOperator(X + 1.7e9),
        *(mercer.GramOperator(queries, X, kernel) for kernel in centering_kernels()),
    ]
    return plain + [operator.centered() for operator in plain]


def all_geometry(X):
    center = geometry.center_of_mass(X, kernel="rbf")
    return [
        center,
        center - 2 * geometry.DualVector(X[:3] ** 2, [1, -2, 3], kernel="rbf"),
        geometry.DualVector(X, X[:, 0] - X[:, 0].mean(), kernel="linear"),
        geometry.mmd_test(X[:6], X[6:], kernel="rbf", n_permutations=9),
        geometry.validity(X @ X.T),
    ]


def results(stored, samples):
    if isinstance(stored, kernels.Kernel):
        return [stored(samples)]
    if isinstance(stored, mercer.GramOperator):
        left, right = (np.cos(np.arange(size)) for size in stored.shape)
        return [stored.toarray(), stored @ right, stored.T @ left, stored.diagonal()]
    if isinstance(stored, geometry.DualVector):
        return [stored.norm(), stored.project(samples), (stored + stored).distances(samples)]
    if isinstance(stored, geometry.PermutationTest):
        return [stored.statistic, stored.pvalue, stored.null_distribution]
    if isinstance(stored, geometry.Validity):
        return [bool(stored), stored.smallest_eigenvalue, stored.tolerance]
    methods = ["predict", "decision_function", "predict_proba", "transform"]
    precomputed = isinstance(stored.kernel, str) and stored.kernel == "precomputed"
    if isinstance(stored, mercer.KernelKMeans) and precomputed:
        return [stored.predict(samples), stored.transform(samples, np.ones(len(samples)))]
    found = [getattr(stored, name)(samples) for name in methods if hasattr(stored, name)]
    if isinstance(stored, mercer.KernelPCA) and stored.fit_inverse_transform:
        found.append(stored.inverse_transform(samples))
    if isinstance(stored, mercer.KernelRidge) and stored.solver != "nystroem" and not precomputed:
        found.append(stored.predict(samples, return_std=True)[1])
    if isinstance(stored, mercer.KernelPerceptron):
        found.append(stored.partial_fit(samples, [2, 1, 0, 0]).decision_function(samples))
    return found


def make_pickle():
    X, queries = np.split(np.random.default_rng(0).random((16, 3)), [12])
    centred = [model for kernel in centering_kernels() for model in centred_models(X, kernel)]
    stored = all_models(X) + centred + all_operators(X, queries) + all_geometry(X)
    cases = all_kernels(queries) + [(each, queries) for each in stored]
    cases += models_of_other_input(X, queries)
    copies = pickle.loads(pickle.dumps(cases))
    return pickle.dumps(
        [(*case, results(*copy)) for case, copy in zip(cases, copies, strict=True)], 4
    )


def with_another_origin(formula):
    def moved(kernel, pair):
        is_table = isinstance(pair.x.root.data, np.ndarray) and kernel.requires_vector_input
        if not is_table or isinstance(kernel, kernels.Precomputed):
            return formula(kernel, pair)
        sides = (3 * np.cos(side.rows.values[:, 0]) for side in (pair.x, pair.y))
        return formula(kernel, pair) + pair.outer_sum(*sides)

    return moved


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("path", sorted(FOLDER.iterdir()), ids=lambda path: path.name)
@pytest.mark.parametrize("centering", ["the same", "another"])
def test_stored_objects_give_their_stored_results(path, centering, monkeypatch):
    if centering == "another":
        # Any f(x) + f(y) may be added to a formula for centering.
        for kind in kernels.Kernel, kernels.Linear, kernels.Polynomial, kernels.Bilinear:
            formula = with_another_origin(kind.formula_for_centering)
            monkeypatch.setattr(kind, "formula_for_centering", formula)
        monkeypatch.setattr(kernels.Kernel, "_centers_plainly", False)
    for stored, samples, expected in pickle.loads(path.read_bytes()):
        for actual, wanted in zip(results(stored, samples), expected, strict=True):
            # float32 results keep their own contract, on whichever CPU they are computed.
            rtol, atol = (1e-5, 1e-5) if np.result_type(wanted) == np.float32 else (1e-9, 1e-11)
            np.testing.assert_allclose(actual, wanted, rtol, atol, err_msg=repr(stored))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_stored_kernels_read_their_input_as_they_did():
    """Release 0.2.0 wrote it: `weighted` beside and under `on`, and trees with unlabelled roots."""
    stored = pickle.loads((FOLDER.parent / "data" / "input-0.2.0.pickle").read_bytes())
    for cases in stored, pickle.loads(pickle.dumps(stored)):
        for kernel, expected in cases["kernels"]:
            np.testing.assert_allclose(kernel(pd.DataFrame(cases["table"])), expected, 1e-12)
        for model, expected in cases["models"]:
            method = model.predict if hasattr(model, "predict") else model.transform
            np.testing.assert_allclose(method(cases["trees"][::-1]), expected, atol=1e-11)


def test_pickles_name_only_public_modules():
    words = {argument for _, argument, _ in pickletools.genops(make_pickle())}
    modules = {word for word in words if isinstance(word, str) and word.startswith("mercer")}
    assert modules == {"mercer", "mercer.geometry", "mercer.kernels"}


@pytest.mark.parametrize(
    "stored",
    [
        kernels.Gaussian(),
        mercer.KernelRidge(),
        mercer.GramOperator(np.eye(2)),
        geometry.center_of_mass(np.eye(2), kernel="rbf"),
    ],
    ids=lambda stored: type(stored).__name__,
)
def test_a_later_format_is_refused_by_its_number(stored, monkeypatch):
    monkeypatch.setattr(formats, "FORMAT", formats.FORMAT + 1)
    content = pickle.dumps(stored)
    monkeypatch.undo()
    with pytest.raises(ValueError, match=f"stored in format {formats.FORMAT + 1}.*Upgrade mercer"):
        pickle.loads(content)


def test_a_fresh_process_finds_the_modules_that_old_pickles_name():
    content = b"cmercer._operator\nGramOperator\n."
    code = f"import pickle; print(pickle.loads({content!r}).__name__)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "GramOperator\n"


if __name__ == "__main__":
    with (FOLDER / f"{sys.argv[1]}.pickle").open("xb") as file:
        file.write(make_pickle())
