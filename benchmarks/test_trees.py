import gzip
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

from mercer import kernels

DECAY = 0.4
SAMPLE = 120


def read_trees(datasets, name):
    lines = gzip.decompress((datasets.folder / "trees" / f"{name}.tsv.gz").read_bytes()).decode()
    return [line.split("\t")[2] for line in lines.rstrip("\n").split("\n")]


def generated_tree(rng, depth):
    if rng.random() < 0.12 * depth:
        return f"(T{rng.zipf(1.5) % 40} w{rng.zipf(1.2)})"
    children = " ".join(generated_tree(rng, depth + 1) for _ in range(rng.integers(1, 4)))
    return f"(P{rng.zipf(2) % 20} {children})"


def parse(text):
    """Each node as its production and the positions of its children, children first."""
    nodes, unfinished = [], [[]]
    for token in re.findall(r"[()]|[^\s()]+", text):
        if token == "(":
            unfinished.append([])
        elif token != ")":
            unfinished[-1].append((token, None))
        else:
            parts = unfinished.pop()
            nodes.append((tuple(label for label, _ in parts), [place for _, place in parts[1:]]))
            unfinished[-1].append((parts[0][0], len(nodes) - 1))
    return nodes


def recursion(texts):
    """The usual memoised recursion, which starts only from nodes with equal productions."""
    trees = [parse(text) for text in texts]
    indexes = [{} for _ in trees]
    for tree, index in zip(trees, indexes, strict=True):
        for place, (production, _) in enumerate(tree):
            index.setdefault(production, []).append(place)

    def common(s, t, u, v, memo):
        if u is None or v is None or s[u][0] != t[v][0]:
            return 0
        if (u, v) not in memo:
            value = DECAY
            for a, b in zip(s[u][1], t[v][1], strict=True):
                value *= 1 + common(s, t, a, b, memo)
            memo[u, v] = value
        return memo[u, v]

    matrix = np.empty((len(trees), len(trees)))
    for i, s in enumerate(trees):
        for j, t in enumerate(trees[: i + 1]):
            memo = {}
            matrix[i, j] = matrix[j, i] = sum(
                common(s, t, u, v, memo)
                for u, (production, _) in enumerate(s)
                for v in indexes[j].get(production, ())
            )
    return matrix


@pytest.mark.parametrize("contender", ["mercer", "Python"])
def test_all_subtrees(datasets, measure, contender):
    rng = np.random.default_rng(0)
    if datasets.folder:
        name, trees = "gum", read_trees(datasets, "gum")
    else:
        name, trees = "generated trees", [generated_tree(rng, 0) for _ in range(3038)]
    picks = rng.choice(len(trees), SAMPLE, replace=False)
    sample, kernel = [trees[i] for i in picks], kernels.AllSubtrees(DECAY)
    title = f"AllSubtrees, {name}, {len(trees):,} trees, parsing included"
    if contender == "mercer":
        matrix = measure(title, lambda: kernel(trees), "100x")[np.ix_(picks, picks)]
        assert_allclose(matrix, recursion(sample), rtol=1e-12)
    else:
        # A larger sample, so that parsing and the diagonal are little of its time.
        queries = [trees[i] for i in rng.choice(len(trees), 4 * SAMPLE, replace=False)]
        share = len(queries) * (len(queries) + 1) / (len(trees) * (len(trees) + 1))
        matrix = measure(title, lambda: recursion(queries), "100x", rounds=1, scale=1 / share)
        measure.note(f"a memoised recursion over matching nodes, timed on {len(queries)} trees")
        assert_allclose(matrix, kernel(queries), rtol=1e-12)


@pytest.mark.parametrize("contender", ["mercer"])
def test_kelp_values(datasets, measure, contender):
    if not datasets.folder:
        pytest.skip("needs --data")
    trees = read_trees(datasets, "trec_grct")[-500:]
    expected = np.loadtxt(datasets.folder / "trees" / "trec_grct_kelp_sstk_scores.txt")
    # KeLP also counts each pair of equal leaves.
    leaves = kernels.Spectrum(1).compose(
        lambda texts: [re.findall(r"\(([^()]+)\)", text) for text in texts]
    )
    kernel = (kernels.AllSubtrees(DECAY) + DECAY * leaves).normalized()
    values = measure(
        "AllSubtrees plus leaves, 500 TREC trees", lambda: kernel(trees), "KeLP's values"
    )
    assert len(expected) == 499
    assert_allclose(values.diagonal(1), expected, atol=1e-6, rtol=0)  # KeLP computes in float32
    measure.note(f"499 values, off by at most {np.abs(values.diagonal(1) - expected).max():.1g}")
