"""The kernels on trees and graphs, through the operator, the algebra and the estimators."""

import _thread
import pickle
import subprocess
import sys
import threading

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.model_selection import cross_val_score

import mercer
from mercer.kernels import (
    AllSubtrees,
    CoRootedSubtrees,
    Diffusion,
    RandomWalk,
    WeisfeilerLehman,
)
from mercer.kernels._structured import random_walk, trees, weisfeiler_lehman

CLASSES = np.arange(40) % 2


def some_trees():
    return [
        ["S", ["NP", ["N", f"noun{i // 3}"]], ["VP", ["V", "is"], ["AB"[kind], f"word{i % 5}"]]]
        for i, kind in enumerate(CLASSES)
    ]


def some_graphs(labelled=True):
    graphs = [(nx.path_graph, nx.wheel_graph)[kind](5 + i % 3) for i, kind in enumerate(CLASSES)]
    for i, graph in enumerate(graphs if labelled else ()):
        graph.nodes[1]["label"] = i // 3
    return graphs


def some_nodes():
    return [i // 2 + 20 * kind for i, kind in enumerate(CLASSES)]


CASES = {
    "all subtrees": (AllSubtrees(0.5), some_trees),
    "co-rooted": (CoRootedSubtrees(), some_trees),
    "Weisfeiler-Lehman": (WeisfeilerLehman(2), some_graphs),
    "all walks": (RandomWalk(0.05), some_graphs),
    "short walks": (RandomWalk(0.5, 3), some_graphs),
    "unlabelled walks": (RandomWalk(0.05), lambda: some_graphs(labelled=False)),
    "diffusion": (Diffusion(nx.barbell_graph(20, 0), 0.1), some_nodes),
}


@pytest.fixture(params=CASES)
def case(request):
    kernel, make = CASES[request.param]
    return kernel, make()


def test_operator(case, rng):
    kernel, X = case
    K, V = kernel(X), rng.uniform(size=(40, 3))
    assert_array_equal(K, K.T)
    operator = mercer.GramOperator(X[:15], X, kernel=kernel)
    assert_allclose(operator @ V, K[:15] @ V, rtol=1e-12)
    assert_allclose(operator.T @ V[:15], K[:15].T @ V[:15], rtol=1e-12)
    assert_allclose(operator[[9, 2], 3:30:2], K[[9, 2], 3:30:2], atol=1e-13 * K.max())
    assert_allclose(operator.diagonal(), K.diagonal()[:15], rtol=1e-12)


def test_algebra(case):
    kernel, X = case
    K = kernel(X)
    unit = mercer.normalize(K)
    combined = (2 * kernel + 1) * kernel.normalized() ** 2 + kernel.normalized().exp()
    expected = (2 * K + 1) * unit**2 + np.exp(unit)
    assert_allclose(combined(X[25:], X[:25]), expected[25:, :25], rtol=1e-12)


def test_estimators_match_the_precomputed_matrix(case):
    kernel, X = case
    K, y = kernel.normalized()(X), CLASSES[:28]
    for kind, method, params in [
        (mercer.KernelRidge, "predict", {}),
        (mercer.KernelRidgeClassifier, "decision_function", {}),
        (mercer.KernelPerceptron, "decision_function", {"random_state": 0}),
        (mercer.KernelPCA, "transform", {"n_components": 1}),
    ]:
        model = kind(kernel=kernel.normalized(), **params).fit(X[:28], y)
        reference = kind(kernel="precomputed", **params).fit(K[:28, :28], y)
        expected = getattr(reference, method)(K[28:, :28])
        for fitted in model, pickle.loads(pickle.dumps(model)):
            actual = getattr(fitted, method)(X[28:])
            if kind is mercer.KernelPCA:
                actual = actual * np.sign(np.vdot(actual, expected))
            assert_allclose(actual, expected, atol=1e-8)


def test_cross_validation(case):
    kernel, X = case
    model = mercer.KernelRidgeClassifier(kernel=kernel.normalized(), alpha=0.01)
    assert cross_val_score(model, X, CLASSES, cv=3).mean() > 0.9


@pytest.mark.parametrize("name", ["all subtrees", "Weisfeiler-Lehman"])
def test_a_model_ignores_later_edits(name):
    kernel, make = CASES[name]
    X = make()
    model = mercer.KernelRidge(kernel=kernel).fit(X, CLASSES)
    expected = model.predict(make())
    for sample in X:
        (sample[1] if isinstance(sample, list) else sample).clear()
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(make()), expected)


@pytest.mark.parametrize(
    ("name", "module", "reader"),
    [
        ("all subtrees", trees, "read_trees"),
        ("Weisfeiler-Lehman", weisfeiler_lehman, "read_graphs"),
        ("all walks", random_walk, "read_graphs"),
    ],
)
def test_training_samples_are_read_once(monkeypatch, name, module, reader):
    kernel, make = CASES[name]
    sizes, read = [], getattr(module, reader)
    monkeypatch.setattr(module, reader, lambda X, *rest: sizes.append(len(X)) or read(X, *rest))
    model = mercer.KernelRidge(kernel=kernel.normalized()).fit(make(), CLASSES)
    model.predict(make()[:3])
    model.predict(make()[:5])
    assert sizes.count(40) == 1


def cycle(n):
    return sparse.diags_array([1.0] * 4, offsets=[1, -1, n - 1, 1 - n], shape=(n, n))


@pytest.mark.parametrize(
    "minutes_of_work",
    [
        lambda: AllSubtrees()(["(a " * 400_000 + "b" + ")" * 400_000]),
        lambda: RandomWalk(0.25, 100_000)([(cycle(2000), "ab" * 1000)]),
        lambda: Diffusion(cycle(300_000), 5e7)([0]),
    ],
    ids=["trees", "walks", "diffusion"],
)
def test_ctrl_c_inside_one_pair(minutes_of_work):
    timer = threading.Timer(0.5, _thread.interrupt_main)
    timer.start()
    try:
        with pytest.raises(KeyboardInterrupt):
            minutes_of_work()
    finally:
        timer.cancel()


def test_networkx_is_not_imported():
    script = (
        "import sys, mercer; k = mercer.kernels.WeisfeilerLehman(1);"
        "mercer.GramOperator([[[0, 1], [1, 0]]], kernel=k); assert 'networkx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
