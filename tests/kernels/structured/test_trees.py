import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import mercer
from mercer.kernels import AllSubtrees, CoRootedSubtrees

CAT = "(VP (V brought) (NP (D a) (N cat)))"
DOG = CAT.replace("cat", "dog")
KERNELS = [AllSubtrees, CoRootedSubtrees]

labels = st.sampled_from("ab")
trees = st.recursive(
    st.tuples(labels),
    lambda inner: st.builds(lambda a, b: (a, *b), labels, st.lists(inner, min_size=1, max_size=3)),
    max_leaves=7,
)


def written(tree):
    return f"({tree[0]} {' '.join(map(written, tree[1:]))})"


def fragments_at(tree):
    """Each fragment that starts at the root, with its number of productions."""
    choices = [[((child[0],), 0), *fragments_at(child)] for child in tree[1:]]
    for choice in itertools.product(*choices) if choices else ():
        yield (tree[0], *(part for part, _ in choice)), 1 + sum(size for _, size in choice)


def fragments_in(tree):
    yield from fragments_at(tree)
    for child in tree[1:]:
        yield from fragments_in(child)


def enumerated(kind, decay, forest):
    counts = [Counter((fragments_in if kind is AllSubtrees else fragments_at)(t)) for t in forest]
    return np.array(
        [[sum(a[f] * b[f] * decay ** f[1] for f in a) for b in counts] for a in counts], float
    )


def random_tree(rng, depth):
    width = rng.integers(3) if depth else 0
    return "ab"[rng.integers(2)], *(random_tree(rng, depth - 1) for _ in range(width))


def chain(depth, n_labels):
    tree = "leaf"
    for level in range(depth):
        tree = f"n{level % n_labels}", tree
    return tree


def test_known_values():
    assert_array_equal(CoRootedSubtrees()([CAT], [CAT, DOG]), [[10, 6]])
    assert_array_equal(AllSubtrees()([CAT], [CAT, DOG]), [[17, 10]])
    assert_array_equal(AllSubtrees(0.5)([CAT], [CAT, DOG]), [[4.21875, 3.0625]])


@pytest.mark.parametrize("kind", KERNELS)
@given(st.lists(trees, min_size=2, max_size=6), st.sampled_from([1, 0.4, 3]))
def test_equals_enumerated_fragments(kind, forest, decay):
    kernel, expected = kind(decay), enumerated(kind, decay, forest)
    assert_allclose(kernel(forest), expected, rtol=1e-13)
    assert_allclose(kernel.diag(forest), expected.diagonal(), rtol=1e-13)
    assert_allclose(kernel(forest[1:], [written(forest[0])]), expected[1:, :1], rtol=1e-13)
    norms = np.sqrt(expected.diagonal()) + (expected.diagonal() == 0)
    block = kernel.normalized()(forest[:1], forest[1:])
    assert_allclose(block, (expected / np.outer(norms, norms))[:1, 1:], rtol=1e-13)


@pytest.mark.parametrize("kind", KERNELS)
def test_many_tiles_at_any_thread_count(kind, rng):
    distinct = [random_tree(rng, 3) for _ in range(40)]
    picks = rng.integers(40, size=700)
    expected = enumerated(kind, 0.5, distinct)[np.ix_(picks, picks)]
    for n_threads in 1, 3:
        with mercer.config_context(n_threads=n_threads):
            assert_array_equal(kind(0.5)([distinct[i] for i in picks]), expected)


class Labelled(list):
    def label(self):
        return "VP"


@pytest.mark.parametrize(
    "form",
    [
        "\n( (VP\r\n\t(V   brought)\n  (NP (D a) (N cat) )))\n",
        "\ufeff(VP(V(brought))(NP(D(a))(N(cat))))",
        "( VP ( V brought ) ( NP ( D a ) ( N cat ) ) )",
        CAT.encode(),
        np.str_(CAT),
        ("VP", ("V", "brought"), ("NP", ("D", "a"), ("N", ("cat",)))),
        ["VP", ["V", "brought"], ["NP", ["D", "a"], ["N", "cat"]]],
        Labelled([("V", "brought"), ("NP", ("D", "a"), ("N", "cat"))]),
    ],
)
def test_forms_of_one_tree(form):
    assert_array_equal(AllSubtrees()([form, DOG], [CAT, form]), [[17, 17], [10, 10]])


def test_outer_bracket_of_several_trees_is_a_root():
    assert AllSubtrees()(["((a b) (c d))"], [("", ("a", "b"), ("c", "d"))]) == 6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", r"expected '\(' at position 0"),
        ("  cat", r"expected '\(' at position 2"),
        ("(a (b c) (d e", "position 9 is never closed"),
        ("(a b))", "position 5 comes after"),
        ("(a b) (c d)", "position 6 comes after"),
        ("(a ())", "label at position 4"),
        ("(a ((b c)))", "label at position 4"),
        ("(", "position 0 is never closed"),
        (("a", ()), "node 1, in reading order"),
        ((("a", "b"), "c"), "node 0, in reading order"),
        (("a", math.nan), "does not equal a copy"),
    ],
)
def test_malformed_trees(text, message):
    with pytest.raises(ValueError, match=rf"Y\[1\] .*{message}"):
        AllSubtrees()([CAT], [CAT, text])


def test_other_bad_input():
    loop = ["a"]
    loop.append(loop)
    with pytest.raises(ValueError, match="contains itself"):
        AllSubtrees()([loop])
    with pytest.raises(TypeError, match=r"X\[1\] is not a tree"):
        AllSubtrees()([CAT, None])
    with pytest.raises(ValueError, match="decay"):
        AllSubtrees(0)
    assert AllSubtrees()([], [CAT]).shape == (0, 1)
    assert AllSubtrees().normalized()([]).shape == (0, 0)


@settings(max_examples=600)
@given(st.text("(()) ab\n") | st.text() | st.binary())
def test_any_text_is_a_tree_or_a_value_error(text):
    try:
        value = AllSubtrees()([text])[0, 0]
    except ValueError as error:
        message = str(error)
    else:
        text = text if isinstance(text, str) else text.decode()
        assert text.count("(") == text.count(")") > 0
        assert value == int(value) >= 0
        return
    assert message.startswith("X[0]")
    assert "position" in message


@given(trees, st.data())
def test_losing_a_bracket_is_an_error(tree, data):
    text = written(tree)
    at = data.draw(st.sampled_from([i for i, letter in enumerate(text) if letter in "()"]))
    with pytest.raises(ValueError, match="position"):
        AllSubtrees()([text[:at] + text[at + 1 :]])


def test_chain_100000_deep():
    depth = 100_000
    text = "(n0 " * depth + "leaf" + ")" * depth
    assert CoRootedSubtrees()([text], [chain(depth, 1)]) == depth
    tree = chain(depth, depth)
    assert mercer.GramOperator([tree], kernel=AllSubtrees()) @ [1] == depth * (depth + 1) / 2


def test_long_sums_stay_accurate():
    depth, decay = 3000, 0.1
    # Nodes at the heights a != b share min(a, b) - 1 productions, and those at one height a.
    weights = [0, *itertools.accumulate(decay**size for size in range(1, depth + 1))]
    expected = math.fsum(weights[a] + 2 * (depth - a) * weights[a - 1] for a in range(1, depth + 1))
    matrix = AllSubtrees(decay)([CAT, chain(depth, 1), CAT])
    assert matrix[1, 1] == pytest.approx(expected, rel=1e-13)
    assert matrix[0, 2] == matrix[0, 0] > matrix[0, 1] == 0


@pytest.mark.parametrize("kind", KERNELS)
@pytest.mark.parametrize("width", [700, 3000])
def test_normalized_beyond_float64(kind, width):
    words = [("w", i) for i in range(width)]
    forest = [("S", *words), ("S", *words[:-3], *[("w", "other")] * 3), CAT, ("S", ("w", 0))]
    loose = kind is AllSubtrees
    own = [2**width + loose * width, 2**width + loose * (width + 6)]
    shared = 2 ** (width - 3) + loose * (width - 3)
    expected = math.sqrt(Fraction(shared**2, own[0] * own[1]))
    matrix = kind().normalized()(forest)
    assert_allclose(matrix[:3, :3], [[1, expected, 0], [expected, 1, 0], [0, 0, 1]], rtol=1e-14)
    assert_allclose(kind().normalized()(forest[1:], forest[:1]), matrix[1:, :1], rtol=1e-14)
    if width > 1024:
        with pytest.raises(ValueError, match="overflows"):
            kind()(forest)
