import copy
import math
import pickle
from collections import Counter
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse, special
from sklearn.base import clone

import mercer
from mercer.kernels import Diffusion, RandomWalk, WeisfeilerLehman

EDGE = np.array([[0, 1], [1, 0]])


@st.composite
def graphs(draw, labels="ab", weights=(0, 1)):
    n = draw(st.integers(0, 5))
    entries = draw(st.lists(st.sampled_from(weights), min_size=n * n, max_size=n * n))
    upper = np.triu(np.reshape(entries, (n, n)))
    return upper + np.triu(upper, 1).T, [draw(st.sampled_from(labels)) for _ in range(n)]


def collections(**options):
    return st.lists(graphs(**options), min_size=2, max_size=4)


def as_networkx(adjacency, labels):
    graph = nx.from_numpy_array(adjacency)
    nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    return nx.relabel_nodes(graph, lambda node: ("node", -node))


def dot_products(features):
    return np.array([[sum(a[f] * b[f] for f in a) for b in features] for a in features], float)


def refined_labels(adjacency, labels, rounds):
    counts = Counter((0, label) for label in labels)
    for done in range(rounds):
        labels = [
            (label, *sorted(labels[j] for j in np.flatnonzero(row)))
            for label, row in zip(labels, adjacency, strict=True)
        ]
        counts.update((done + 1, label) for label in labels)
    return counts


def walk_features(adjacency, labels, decay, steps):
    features, walks = Counter(), [((node,), 1.0) for node in range(len(labels))]
    for _ in range(steps + 1):
        for walk, weight in walks:
            features[tuple(labels[node] for node in walk)] += weight
        walks = [
            ((*walk, node), weight * adjacency[walk[-1], node] * math.sqrt(decay))
            for walk, weight in walks
            for node in np.flatnonzero(adjacency[walk[-1]])
        ]
    return features


def product_graph(g, h):
    matching = np.flatnonzero([a == b for a in g[1] for b in h[1]])
    return np.kron(g[0], h[0])[np.ix_(matching, matching)].astype(float)


def all_walks(g, h, decay):
    W = product_graph(g, h)
    return np.linalg.solve(np.eye(len(W)) - decay * W, np.ones(len(W))).sum()


def assert_kernel(kernel, samples, expected):
    """The whole matrix, a block from other input forms, and the normalised block."""
    assert_allclose(kernel(samples), expected, rtol=1e-12)
    queries = [as_networkx(*graph) for graph in samples[1:]]
    training = [(sparse.coo_array(samples[0][0]), dict(enumerate(samples[0][1])))]
    assert_allclose(kernel(queries, training), expected[1:, :1], rtol=1e-12)
    norms = np.sqrt(expected.diagonal()) + (expected.diagonal() == 0)
    normalized = expected / np.outer(norms, norms)
    assert_allclose(kernel.normalized()(training, queries), normalized[:1, 1:], rtol=1e-12)


@given(collections(labels="abc"), st.integers(0, 3))
def test_weisfeiler_lehman_equals_its_features(samples, rounds):
    expected = dot_products([refined_labels(*graph, rounds) for graph in samples])
    assert_kernel(WeisfeilerLehman(rounds), samples, expected)


def test_weisfeiler_lehman_on_many_graphs(rng):
    distinct = [
        (nx.to_numpy_array(nx.gnp_random_graph(12, 0.2, seed)), rng.integers(3, size=12).tolist())
        for seed in range(30)
    ]
    picks = rng.integers(30, size=400)
    expected = dot_products([refined_labels(*graph, 3) for graph in distinct])[np.ix_(picks, picks)]
    assert_array_equal(WeisfeilerLehman(3)([distinct[i] for i in picks]), expected)


def test_unseen_label():
    value = WeisfeilerLehman(1).normalized()([(EDGE, "az")], [(EDGE, "ab")])
    assert value == pytest.approx(0.25, rel=1e-15)


def test_any_hashable_labels():
    labels = [None, (1, "a"), frozenset([2]), object(), 2.5, b"x"]
    samples = [(np.zeros((1, 1)), [label]) for label in labels]
    operator = mercer.GramOperator(samples, samples[::-1], kernel=WeisfeilerLehman(0))
    assert_array_equal(operator.toarray(), np.eye(6)[::-1])


def test_unlabelled_forms():
    view = nx.path_graph(3).subgraph([1, 2])
    forms = [EDGE, EDGE.tolist(), (EDGE > 0, None), sparse.csr_matrix(EDGE), view]
    assert_array_equal(WeisfeilerLehman(2)(forms), np.full((5, 5), 12))
    assert_array_equal(WeisfeilerLehman(2)([nx.Graph(), ([], []), EDGE]).diagonal(), [0, 0, 12])


@pytest.mark.parametrize("labels", ["a", "ab"])
@given(st.data(), st.integers(0, 3), st.sampled_from([0.1, 2]))
def test_finite_walks_equal_their_enumeration(labels, data, steps, decay):
    samples = data.draw(collections(labels=labels, weights=(0, 0, 1, 2.5)))
    expected = dot_products([walk_features(*graph, decay, steps) for graph in samples])
    assert_kernel(RandomWalk(decay, steps), samples, expected)


@pytest.mark.parametrize("labels", ["a", "ab"])
@settings(max_examples=50)
@given(st.data(), st.sampled_from([0.3, 0.9, 0.99]))
def test_all_walks_equal_a_solve_on_the_product_graph(labels, data, share):
    samples = data.draw(collections(labels=labels, weights=(0, 1, 0.5)))
    radius = max(np.linalg.eigvalsh(product_graph(g, g)).max(initial=0) for g in samples)
    decay = share / (radius or 1)
    expected = np.array([[all_walks(g, h, decay) for h in samples] for g in samples])
    assert_kernel(RandomWalk(decay), samples, expected)
    if radius:
        with pytest.raises(ValueError, match="largest valid decay") as error:
            RandomWalk(1.01 / radius)(samples)
        advised = float(str(error.value).split("use ")[1].split()[0])
        assert 0.989 < advised * radius < 1


def test_walks_on_larger_labelled_graphs(rng):
    samples = [
        (nx.to_numpy_array(nx.gnm_random_graph(n, 2 * n, 0)), rng.integers(150, size=n).tolist())
        for n in (270, 300)
    ]
    (A, a), (B, b) = samples
    i, j = np.nonzero(np.equal.outer(a, b))
    W = A[np.ix_(i, i)] * B[np.ix_(j, j)]
    expected = np.linalg.inv(np.eye(len(W)) - 0.02 * W).sum()
    assert RandomWalk(0.02)(samples)[0, 1] == pytest.approx(expected, rel=1e-13)


def test_known_walks():
    value = RandomWalk(0.1)([nx.cycle_graph(3)], [nx.path_graph(3)])
    assert value == pytest.approx(12.391304347826, abs=1e-12)
    assert RandomWalk(0.02)([nx.complete_graph(6)]) == pytest.approx(72, rel=1e-14)
    for decay in 0.1, 0.04, 1e50:
        with pytest.raises(ValueError, match=r"X\[1\] diverge.* 0\.04;"):
            RandomWalk(decay)([nx.path_graph(2), nx.complete_graph(6)])


def test_unlabelled_walks_on_a_large_graph_are_linear():
    n = 50_000
    cycle = sparse.diags_array([1.0] * 4, offsets=[1, -1, n - 1, 1 - n], shape=(n, n))
    assert RandomWalk(0.125)([cycle]) == pytest.approx(2 * n * n, rel=1e-13)
    with pytest.raises(ValueError, match=r"about 0\.25;"):
        RandomWalk(0.3)([cycle])


def test_normalized_walks_beyond_float64():
    # The walks of one length number n d^l in a regular graph of n nodes and degree d.
    samples = [
        nx.complete_graph(4),
        nx.petersen_graph(),
        nx.disjoint_union(*[nx.Graph([(0, 1)])] * 2),
    ]
    samples[1].add_edges_from((("clique", i), ("clique", j)) for i in range(3) for j in range(i))
    counts = [[4 * 3**k, 10 * 3**k + 3 * 2**k, 4] for k in range(801)]
    exact = [[sum(c[i] * c[j] for c in counts) for j in range(3)] for i in range(3)]
    expected = [
        [math.sqrt(Fraction(exact[i][j] ** 2, exact[i][i] * exact[j][j])) for j in range(3)]
        for i in range(3)
    ]
    assert_allclose(RandomWalk(1, 800).normalized()(samples), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="overflows"):
        RandomWalk(1, 800)(samples)


def test_product_graph_that_cannot_fit():
    graph = sparse.csr_array((4000, 4000)), [0, 1] * 2000
    with mercer.config_context(max_memory=1e8), pytest.raises(MemoryError, match="largest graph"):
        RandomWalk(0.1)([graph])


@pytest.mark.parametrize("kernel", [WeisfeilerLehman(1), RandomWalk(0.1)])
@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (nx.DiGraph([(0, 1)]), "directed"),
        (np.triu(EDGE), "directed"),
        (nx.MultiGraph([(0, 1)]), "multigraph"),
        (-EDGE, "weight -1"),
        (EDGE * np.nan, "weight nan"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "real number"),
        (np.ones((2, 3)), "square"),
        ((EDGE, "abc"), "2 nodes but 3 labels"),
        ((EDGE, {1: "a", 2: "b"}), "positions 0 to 1"),
        ((EDGE, [{1}, {2}]), "unhashable"),
        ((EDGE, [1, np.nan]), "label nan"),
        ("text", "expected a networkx graph"),
    ],
)
def test_refused_graphs(kernel, graph, message):
    with pytest.raises((ValueError, TypeError), match=rf"X\[2\] .*{message}"):
        kernel([EDGE, nx.Graph(), graph])


def test_weisfeiler_lehman_refuses_weights():
    with pytest.raises(ValueError, match=r"X\[1\] has edge weights"):
        WeisfeilerLehman(1)([EDGE, 2 * EDGE])


def heat(adjacency, beta):
    return linalg.expm(-beta * (np.diag(adjacency.sum(axis=1)) - adjacency))


def test_known_diffusion():
    expected = [[0.5993283288, 0.1721757248, 0.0256343886, 0.0050514444]]
    assert_allclose(Diffusion(nx.cycle_graph(6), 0.3)([0], range(4)), expected, atol=1e-10)


@given(graphs(weights=(0, 1, 0.1, 3)), st.sampled_from([0, 1e-9, 0.3, 20]))
def test_diffusion_equals_the_matrix_exponential(graph, beta):
    nodes = [("node", -i) for i in range(len(graph[1]))]
    expected = heat(graph[0], beta)
    assert_allclose(Diffusion(as_networkx(*graph), beta)(nodes), expected, atol=1e-13)


@pytest.mark.parametrize("max_memory", [None, 5e5])
@pytest.mark.parametrize("shape", [(203, None), (150, 203), (203, 9), (1, 203)])
def test_blocks_of_diffusion(rng, shape, max_memory):
    adjacency = nx.to_numpy_array(nx.gnm_random_graph(150, 300, seed=0))
    rows, cols = (size and rng.integers(150, size=size) for size in shape)
    expected = heat(adjacency, 0.7)[np.ix_(rows, rows if cols is None else cols)]
    with mercer.config_context(max_memory=max_memory, n_threads=3):
        assert_allclose(Diffusion(adjacency, 0.7)(rows[:, None], cols), expected, atol=1e-14)


def test_diffusion_at_its_limit():
    graph = nx.disjoint_union(nx.path_graph(7), nx.complete_graph(3))
    expected = linalg.block_diag(np.full((7, 7), 1 / 7), np.full((3, 3), 1 / 3))
    assert_allclose(Diffusion(graph, 5e7)(graph), expected, atol=1e-13, rtol=0)
    with pytest.raises(ValueError, match="limit"):
        Diffusion(graph, 6e7)(graph)


@pytest.mark.parametrize("n_columns", [1, 3, 17])
@pytest.mark.parametrize("symmetric", [True, False])
@pytest.mark.parametrize(
    "combine",
    [
        lambda k, _: k,
        lambda k, other: 2 * (k + 0.5) + 3 * other,
        lambda k, other: k.normalized() + 0.5 * (k * other + 1),
        lambda k, _: k.exp(),
    ],
)
def test_products_of_diffusion_equal_its_entries(rng, combine, symmetric, n_columns):
    graph = nx.karate_club_graph()
    kernel = combine(Diffusion(graph, 0.1), Diffusion(graph, 0.02))
    X, Y = rng.integers(34, size=40), None if symmetric else rng.integers(34, size=21)
    operator = mercer.GramOperator(X, Y, kernel=kernel)
    pairs = (operator, kernel(X, Y)), (operator.centered(), mercer.gram(X, Y, kernel, center=True))
    for A, K in pairs:
        V, U = (rng.normal(size=(size, n_columns)) for size in K.shape[::-1])
        assert_allclose(A @ V, K @ V, atol=1e-12)
        assert_allclose(A.T @ U, K.T @ U, atol=1e-12)


def test_products_on_100000_nodes():
    n, beta = 100_000, 2.0
    cycle = sparse.diags_array([1.0] * 4, offsets=[1, -1, n - 1, 1 - n], shape=(n, n))
    operator = mercer.GramOperator(np.arange(n), kernel=3 * Diffusion(cycle, beta) + 1)
    impulse = np.eye(1, n)[0]
    expected = 3 * special.ive(np.minimum(np.arange(n), n - np.arange(n)), 2 * beta)
    assert_allclose(operator @ impulse, expected + 1, atol=1e-14, rtol=0)
    assert_allclose(operator.centered() @ impulse, expected - 3 / n, atol=1e-14, rtol=0)


def test_diffusion_refuses_unknown_nodes_and_direction():
    with pytest.raises(ValueError, match=r"X\[1\] is -1, which is no node"):
        Diffusion(EDGE, 1)([0, -1])
    with pytest.raises(ValueError, match="directed"):
        Diffusion(nx.DiGraph([(0, 1)]), 1)([0])


@pytest.mark.parametrize("graph", [sparse.csr_array(EDGE), nx.path_graph(2), EDGE])
def test_diffusion_is_an_ordinary_kernel_object(graph):
    kernel = Diffusion(graph, 0.5)
    assert kernel == clone(kernel) == copy.deepcopy(kernel) == pickle.loads(pickle.dumps(kernel))
    assert kernel != Diffusion(2 * EDGE, 0.5)
    assert kernel != Diffusion(nx.path_graph(3), 0.5)
    assert "beta=0.5" in repr(2 * kernel)
