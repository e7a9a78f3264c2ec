import functools

import networkx as nx
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.sparse.csgraph import laplacian
from scipy.sparse.linalg import expm_multiply
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.svm import SVC

import mercer
from mercer import kernels

# Graphs, nodes in each, and labels.
SHAPES = {"MUTAG": (188, 18, 7), "NCI1": (4110, 30, 37)}
DECAY = 0.05


@functools.cache
def molecules(folder, name):
    """networkx graphs, and their classes if they are real."""
    if folder is None:
        count, size, n_labels = SHAPES[name]
        rng = np.random.default_rng(0)
        graphs = [nx.path_graph(size) for _ in range(count)]
        for graph in graphs:
            graph.add_edges_from(rng.choice(size, (3, 2), replace=False).tolist())
            labels = (rng.zipf(2.5, size) % n_labels).tolist()
            nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
        return graphs, None
    edges, owners, labels, classes = (
        np.loadtxt(folder / "graphs" / name / f"{name}_{part}.txt.gz", int, delimiter=",").tolist()
        for part in ("A", "graph_indicator", "node_labels", "graph_labels")
    )
    graphs = [nx.Graph() for _ in classes]
    for node, (owner, label) in enumerate(zip(owners, labels, strict=True), start=1):
        graphs[owner - 1].add_node(node, label=label)
    for u, v in edges:
        graphs[owners[u - 1] - 1].add_edge(u, v)
    return graphs, classes


def named(datasets, name):
    return name if datasets.folder else f"generated graphs like {name}"


def with_grakel(name, graphs, **params):
    grakel = pytest.importorskip("grakel")
    kernel = getattr(grakel, name)(**params)
    return lambda: kernel.fit_transform(grakel.graph_from_networkx(graphs, node_labels_tag="label"))


@pytest.mark.parametrize("contender", ["mercer", "GraKeL"])
def test_weisfeiler_lehman(datasets, measure, contender):
    graphs, _ = molecules(datasets.folder, "NCI1")
    title = f"WeisfeilerLehman, 5 rounds, {named(datasets, 'NCI1')}, from networkx"
    kernel = kernels.WeisfeilerLehman(5)
    if contender == "mercer":
        matrix = measure(title, lambda: kernel(graphs), "10x")
    else:
        matrix = measure(title, with_grakel("WeisfeilerLehman", graphs, n_iter=5), "10x", rounds=1)
    assert_array_equal(matrix[:100], kernel(graphs[:100], graphs))
    if datasets.folder:
        assert matrix.sum() == 10_508_907_614
        small = kernels.WeisfeilerLehman(3)(molecules(datasets.folder, "MUTAG")[0])
        assert (small[0, 1], small.sum()) == (210, 9_991_994)


def solved_walks(g, h, counts_mismatches):
    """By a solve on the product graph. GraKeL counts pairs of unequal labels as walks too."""
    a, b = ([label for _, label in graph.nodes(data="label")] for graph in (g, h))
    matching = np.equal.outer(a, b).ravel()
    W = np.kron(nx.to_numpy_array(g), nx.to_numpy_array(h))[np.ix_(matching, matching)]
    total = np.linalg.solve(np.eye(len(W)) - DECAY * W, np.ones(len(W))).sum()
    return total + counts_mismatches * np.count_nonzero(~matching)


@pytest.mark.parametrize("contender", ["mercer", "GraKeL"])
@pytest.mark.parametrize("labelled", [False, True], ids=["unlabelled", "labelled"])
def test_random_walk(datasets, measure, contender, labelled):
    graphs, _ = molecules(datasets.folder, "MUTAG")
    if not labelled:
        graphs = [graph.copy() for graph in graphs]
        for graph in graphs:
            nx.set_node_attributes(graph, 0, "label")
    title = f"RandomWalk, {'labelled' if labelled else 'unlabelled'}, {named(datasets, 'MUTAG')}"
    goal = "20x" if labelled else "50x"
    if contender == "mercer":
        matrix = measure(title, lambda: kernels.RandomWalk(DECAY)(graphs), goal)
        if labelled and datasets.folder:
            assert matrix[0, 1] == pytest.approx(171.35226308, abs=1e-8)
    else:
        total, graphs = len(graphs), graphs[:: 2 if labelled else 1]
        peer = with_grakel("RandomWalkLabeled" if labelled else "RandomWalk", graphs, lamda=DECAY)
        scale = total * (total + 1) / (len(graphs) * (len(graphs) + 1))
        matrix = measure(title, peer, goal, rounds=1, scale=scale)
        if labelled:
            measure.note(f"timed on {len(graphs)} graphs")
    expected = [solved_walks(graphs[0], graph, contender == "GraKeL") for graph in graphs[:20]]
    error = np.abs(matrix[0, :20] / expected - 1).max()
    measure.note(f"relative error {error:.1g}")
    # GraKeL stops its solver early, so its check shows only that it computes the same kernel.
    assert error < (1e-12 if contender == "mercer" else 1e-2)


@pytest.mark.parametrize("contender", ["mercer"])
def test_accuracy_on_nci1(datasets, measure, contender):
    if not datasets.folder:
        pytest.skip("needs --data")
    graphs, classes = molecules(datasets.folder, "NCI1")
    kernel = kernels.WeisfeilerLehman(5).normalized()
    matrix = measure("Normalised WeisfeilerLehman, NCI1, SVM", lambda: kernel(graphs), "about 85%")
    search = GridSearchCV(SVC(kernel="precomputed"), {"C": [1, 10, 100]}, cv=shuffled_folds(3))
    accuracy = cross_val_score(search, matrix, classes, cv=shuffled_folds(10)).mean()
    measure.note(f"{accuracy:.1%} over 10 folds, C chosen within each; the time is the kernel's")
    assert accuracy > 0.84


def shuffled_folds(count):
    return StratifiedKFold(count, shuffle=True, random_state=0)


def random_adjacency(n_nodes, n_edges):
    return undirected(np.random.default_rng(0).integers(n_nodes, size=(2, n_edges)), n_nodes)


def undirected(ends, n_nodes):
    matrix = sparse.csr_array((np.ones(ends.shape[1]), tuple(ends)), shape=(n_nodes, n_nodes))
    return (matrix + matrix.T > 0).astype(float)


@pytest.mark.parametrize("contender", ["mercer", "SciPy expm_multiply"])
def test_diffusion_product(measure, contender):
    adjacency, nodes = random_adjacency(100_000, 400_000), np.arange(100_000)
    vector = np.random.default_rng(0).normal(size=len(nodes))
    operator = mercer.GramOperator(nodes, kernel=kernels.Diffusion(adjacency, 1.0))
    generator = -sparse.csr_array(laplacian(adjacency))
    products = [lambda: operator @ vector, lambda: expm_multiply(generator, vector)]
    timed, other = products if contender == "mercer" else products[::-1]
    assert_allclose(measure("Diffusion, K v, 100,000 nodes", timed), other(), atol=1e-12)


@pytest.mark.parametrize("contender", ["mercer", "SciPy eigh"])
def test_diffusion_matrix(datasets, measure, contender):
    if datasets.folder:
        ends = np.loadtxt(datasets.folder / "graphs" / "cora" / "cora_edgelist.txt.gz", int)
        adjacency = undirected(ends.T, 2708)
    else:
        adjacency = random_adjacency(2708, 5278)
    generator, title = -laplacian(adjacency), f"Diffusion, all of {named(datasets, 'cora')}"

    def spectral():
        values, vectors = linalg.eigh(generator.toarray(), driver="evd")
        half = vectors * np.exp(values / 2)
        return half @ half.T

    if contender == "mercer":
        matrix = measure(title, lambda: kernels.Diffusion(adjacency, 1.0)(range(2708)))
    else:
        matrix = measure(title, spectral, rounds=1)
    assert_allclose(matrix[:, :5], expm_multiply(generator.tocsr(), np.eye(2708, 5)), atol=1e-12)
