"""The same data gives the same result in any container, at every entry point."""

import datetime
import pickle

import containers
import networkx as nx
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import COLUMNS_OF_ROWS, DENSE, FRAMES, SPARSE, TENSORS, VECTORS, Tensor
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import kernel_ridge
from sklearn.base import clone
from sklearn.metrics import pairwise_kernels

import mercer
from mercer import geometry, kernels

RNG = np.random.default_rng(0)
X, Y = RNG.integers(0, 5, (14, 3)), RNG.integers(0, 5, (5, 3))
y, WEIGHTS = np.arange(14) % 3, np.arange(14) % 4 + 1
RBF = {"kernel": "rbf", "gamma": 0.2}
ESTIMATORS = [
    mercer.KernelRidge(**RBF),
    mercer.KernelRidge(fit_intercept=True),
    mercer.KernelRidgeCV(cv=2, **RBF),
    mercer.KernelRidgeClassifier(**RBF),
    mercer.KernelPerceptron(**RBF),
    mercer.KernelDiscriminantAnalysis(**RBF),
    mercer.KernelPCA(2, **RBF),
    mercer.KernelKMeans(2, random_state=0, n_init=1, **RBF),
    mercer.Nystroem(n_components=4, random_state=0, **RBF),
]


def outputs(model, queries):
    method = next(m for m in ("decision_function", "transform", "predict") if hasattr(model, m))
    return getattr(pickle.loads(pickle.dumps(model)), method)(queries)


def in_two_batches(kernel, make, rows, queries):
    model = mercer.KernelPerceptron(kernel).partial_fit(make(rows[:7]), y[:7], [0, 1, 2])
    return outputs(model.partial_fit(make(rows[7:]), y[7:]), make(queries))


def entry_points(k, make, rows=X, queries=Y):
    """Results of every public way in, each on new containers."""

    def both():
        return make(rows), make(queries)

    mean = geometry.center_of_mass(make(rows), kernel=k)
    return [
        k(*both()),
        k.diag(make(rows)),
        mercer.gram(*both(), k, center=True, normalize=True),
        mercer.GramOperator(*both(), k) @ np.ones(len(queries)),
        mercer.GramOperator(make(rows), kernel=k)[[3, 1], 2:5],
        geometry.norms(make(rows), kernel=k),
        geometry.distances(*both(), kernel=k, squared=True),
        geometry.total_variance(make(rows), kernel=k),
        geometry.centered_kernel(make(queries), about=make(rows), kernel=k),
        geometry.mmd_test(*both(), kernel=k, n_permutations=3, random_state=0).null_distribution,
        geometry.hsic(make(rows), make(rows), kernel=k),
        mean.project(make(queries)),
        outputs(mercer.KernelRidge(kernel=k).fit(make(rows), y), make(queries)),
        outputs(mercer.Nystroem(k, n_components=2, random_state=0).fit(make(rows)), make(queries)),
        in_two_batches(k, make, rows, queries),
    ]


def assert_same_everywhere(k, make, *arrays):
    pairs = entry_points(k, make, *arrays), entry_points(k, np.asarray, *arrays)
    for found, expected in zip(*pairs, strict=True):
        assert_allclose(found, expected, rtol=1e-9, atol=1e-11)


def each(table):
    return pytest.mark.parametrize("make", table.values(), ids=table.keys())


def records(rows):
    return np.rec.fromarrays(rows.T, names=list(containers.named(rows)))


@each(DENSE | FRAMES | SPARSE | COLUMNS_OF_ROWS | {"records": records})
def test_rows(make):
    assert_same_everywhere(kernels.Gaussian(0.2), make)
    for model in ESTIMATORS:
        expected = outputs(clone(model).fit(X, y), Y)
        assert_allclose(outputs(clone(model).fit(make(X), y), make(Y)), expected, atol=1e-9)


@each(DENSE | FRAMES | SPARSE | {"records": records})
def test_columns_and_categories(make):
    assert_same_everywhere(kernels.Overlap().on([0, 1]) + kernels.Linear().on(slice(1, 3)), make)
    assert_allclose(
        kernels.Bayesian.from_labels(make(X), y)(make(Y)), kernels.Bayesian.from_labels(X, y)(Y)
    )


@each(FRAMES)
def test_columns_by_name_and_categories_of_text(make):
    words = np.array(["oak", "ash", "elm", "fir", "yew"])
    by_name, by_place = (kernels.Overlap().on(columns) for columns in (["c2", "c0"], [2, 0]))
    pairs = entry_points(by_name, make, words[X], words[Y]), entry_points(by_place, np.asarray)
    for found, expected in zip(*pairs, strict=True):
        assert_allclose(found, expected, atol=1e-11)


@each(DENSE | COLUMNS_OF_ROWS | {"lists of scalars": lambda X: list(map(list, Tensor(X)))})
def test_tokens(make):
    assert_same_everywhere(kernels.Spectrum(1) + kernels.GapWeighted(2, 0.5), make)
    tokens = np.array([[1, 2, 3, 1, 2], [1, 2, 9, 9, 9]])
    assert kernels.Spectrum(2)(make(tokens)).tolist() == [[6, 2], [2, 6]]


@each({name: VECTORS[name] for name in VECTORS.keys() - TENSORS.keys()})
def test_strings(make):
    texts = [np.array(["".join(map(str, row)) for row in rows]) for rows in (X, Y)]
    assert_same_everywhere(kernels.Spectrum(1), make, *texts)


@pytest.mark.parametrize("kind", [bytearray, memoryview, np.bytes_])
def test_bytes(kind):
    assert kernels.Spectrum(2)([kind(b"ACGTA")], [b"ACGTA"]) == 4
    with pytest.raises(TypeError, match="str and bytes"):
        kernels.Spectrum(2)([kind(b"ACGTA")], ["ACGTA"])


@each(VECTORS)
def test_targets_labels_and_weights(make):
    for model in ESTIMATORS[:6]:
        weighted = not isinstance(model, mercer.KernelPerceptron)
        expected = outputs(clone(model).fit(X, y, *[WEIGHTS][:weighted]), Y)
        found = outputs(clone(model).fit(X, make(y), *[make(WEIGHTS)][:weighted]), Y)
        assert_allclose(found, expected)
    expected = geometry.center_of_mass(X, sample_weight=WEIGHTS, **RBF).norm()
    assert geometry.center_of_mass(X, sample_weight=make(WEIGHTS), **RBF).norm() == expected


@each(TENSORS | FRAMES | {"lists": np.ndarray.tolist})
def test_stored_matrices(make):
    K = X @ X.T
    assert_allclose(mercer.center(make(K)), mercer.center(K))
    assert_allclose(mercer.normalize(make(K)), mercer.normalize(K))
    assert geometry.validity(make(K))
    model = mercer.KernelRidge(kernel="precomputed").fit(make(K), y)
    assert_allclose(model.predict(make(K)), mercer.KernelRidge().fit(X, y).predict(X))


STAR = np.array([[0, 1, 1], [1, 0, 0], [1, 0, 0]])


@each(TENSORS | FRAMES | SPARSE | {"objects": DENSE["objects"], "lists": DENSE["lists"]})
def test_adjacency_matrices(make):
    graphs = [(make(STAR), [8, 1, 1]), (STAR, [8, 1, 1])]
    assert (kernels.WeisfeilerLehman(1)(graphs) == 10).all()
    assert_allclose(kernels.Diffusion(make(STAR), 1)([0, 1]), kernels.Diffusion(STAR, 1)([0, 1]))


@each(VECTORS | {"scalars": lambda v: list(Tensor(v)), "column": lambda v: v[:, None]})
def test_node_labels_and_nodes(make):
    labels = np.array([8, 1, 1])
    graphs = [(STAR, make(labels)), (STAR, make(labels)), (STAR, labels)]
    assert (kernels.WeisfeilerLehman(1)(graphs) == 10).all()
    heat = kernels.Diffusion(STAR, 1)
    assert_allclose(heat(make(np.array([2, 0]))), heat([2, 0]))


@each(TENSORS | {"array": np.asarray, "pandas": pd.DataFrame, "lists": DENSE["lists"]})
def test_a_row_is_one_label(make):
    rows = np.array([[8, 0], [1, 2], [1, 2]])
    network = nx.Graph(STAR)
    nx.set_node_attributes(network, dict(enumerate(Tensor(rows))), "label")
    graphs = [(STAR, make(rows)), (STAR, [(8, 0), (1, 2), (1, 2)]), network]
    assert (kernels.WeisfeilerLehman(1)(graphs) == 10).all()


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_an_adjacency_matrix_that_only_rounding_keeps_from_symmetry(rng, dtype):
    A = abs(np.corrcoef(rng.normal(size=(12, 30)), dtype=dtype))
    A[0, 1] = np.nextafter(A[1, 0], 1)
    mean, nodes = (A + A.T.astype(float)) / 2, range(12)
    assert_array_equal(kernels.Diffusion(A, 1)(nodes), kernels.Diffusion(mean, 1)(nodes))
    A[0, 1] += 1e-3
    with pytest.raises(ValueError, match=r"X\[1\] is directed"):
        kernels.WeisfeilerLehman(1)([1e9 * mean, A])


def test_views_of_a_large_graph_are_stored_without_it():
    parent = nx.path_graph(20_000)
    views = [parent.subgraph(range(k, 2 * k + 3)) for k in range(4)]
    model = mercer.KernelRidge(kernel=kernels.WeisfeilerLehman(1)).fit(views, y[:4])
    assert len(pickle.dumps(model)) < 10_000
    plain = [nx.Graph(view) for view in views]
    assert_array_equal(model.predict(plain), clone(model).fit(plain, y[:4]).predict(plain))


class Tree(list):
    """As NLTK's."""

    def __init__(self, label, *children):
        super().__init__(children)
        self.label = lambda: label


def test_an_unlabelled_outer_bracket_is_dropped_in_every_form():
    trees = [
        "( (S (N rain) (V falls)) )",
        Tree("", Tree("S", Tree("N", "rain"), Tree("V", "falls"))),
        ("", ("S", ("N", "rain"), ("V", "falls"))),
    ]
    assert (kernels.CoRootedSubtrees()(trees) == 4).all()


@pytest.mark.parametrize(
    ("text", "leaf"), [(r":\))", r":\)"), (r"\(-:)", r"\(-:"), (r"\)", "\\"), (r"a\b)", r"a\b")]
)
def test_escaped_brackets(text, leaf):
    trees = [f"(S (E {text} (W ok))", ("S", ("E", leaf), ("W", "ok"))]
    assert (kernels.CoRootedSubtrees()(trees) == 4).all()


@each({"tensor": Tensor, "polars": FRAMES["polars"], "Arrow": FRAMES["Arrow"]} | SPARSE)
def test_float32_stays_float32(make):
    rows = X.astype(np.float32)
    for kernel in kernels.Gaussian(), kernels.Gaussian().on([0, 1]):
        assert kernel(make(rows)).dtype == np.float32
    assert mercer.KernelRidge().fit(make(rows), y).predict(make(rows)).dtype == np.float32


@each(TENSORS | {"array": np.asarray})
def test_parameters(make):
    half, ones = make(np.array(0.5)), make(np.ones(3))
    assert_array_equal(kernels.Gaussian(half)(X), kernels.Gaussian(0.5)(X))
    assert_array_equal(mercer.gram(X, kernel="rbf", gamma=half), kernels.Gaussian(0.5)(X))
    assert_allclose(clone(kernels.Matern(ones))(X), kernels.Matern(1)(X))
    assert_allclose(kernels.Bilinear(make(np.eye(3))).scaled(ones)(X), X @ X.T)
    model = mercer.KernelRidge(half, kernel="rbf", gamma=half).fit(X, y)
    assert model.gamma is half
    expected = mercer.KernelRidge(0.5, kernel="rbf", gamma=0.5).fit(X, y).predict(Y)
    assert_array_equal(model.predict(Y), expected)
    assert mercer.KernelRidgeCV(ones, kernel="rbf", gammas=ones).fit(X, y).gamma_ == 1


MEETINGS = {
    "call": lambda k, a, b: k(a, b),
    "gram": lambda k, a, b: mercer.gram(a, b, k),
    "operator": lambda k, a, b: mercer.GramOperator(a, b, k).toarray(),
    "distances": lambda k, a, b: geometry.distances(a, b, kernel=k),
    "about": lambda k, a, b: geometry.centered_kernel(a, about=b, kernel=k),
    "mmd": lambda k, a, b: geometry.squared_mmd(a, b, kernel=k),
    "mmd_test": lambda k, a, b: geometry.mmd_test(a, b, kernel=k, n_permutations=1).statistic,
    "project": lambda k, a, b: pickle.loads(
        pickle.dumps(geometry.center_of_mass(a, kernel=k))
    ).project(b),
    "difference": lambda k, a, b: (
        geometry.center_of_mass(a, kernel=k) - geometry.center_of_mass(b, kernel=k)
    ).norm(),
}


@pytest.mark.parametrize("meet", MEETINGS.values(), ids=MEETINGS.keys())
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_column_names_are_checked_wherever_tables_meet(meet, frame):
    columns = containers.named(X)
    ours, swapped = frame(columns), frame(dict(reversed(columns.items())))
    for kernel in kernels.Cosine(), kernels.Overlap(), kernels.Linear().on(0) + 1:
        with pytest.raises(ValueError, match=r"feature names should match.*'c[02]' where"):
            meet(kernel, ours, swapped)
        assert_allclose(meet(kernel, ours, pd.DataFrame(columns)), meet(kernel, X, ours), atol=1e-7)
    by_name = 2 * kernels.Gaussian().on(["c0", "c1"])
    assert_allclose(meet(by_name, ours, swapped), meet(by_name, ours, ours), atol=1e-7)


@each(FRAMES | {"records": records})
def test_estimators_keep_the_names(make):
    model = mercer.KernelRidge().fit(make(X), y)
    assert model.feature_names_in_.tolist() == ["c0", "c1", "c2"]
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(pa.table(dict(reversed(containers.named(X).items()))))
    with pytest.raises(ValueError, match="feature names should match"):
        model.predict(records(X)[["c2", "c1", "c0"]])


BATCHES = FRAMES | {
    "array": np.asarray,
    "lists": np.ndarray.tolist,
    "records": records,
    "sparse": sparse.csr_array,
    "polars of floats": lambda X: FRAMES["polars"](1.0 * X),
    "pandas without names": pd.DataFrame,
}


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("kernel", [kernels.Overlap(), kernels.Linear().on([0, 2])], ids=repr)
@each(BATCHES)
def test_batches_in_different_containers(kernel, make):
    expected = in_two_batches(kernel, np.asarray, X, Y)
    for other in BATCHES.values():
        model = mercer.KernelPerceptron(kernel).partial_fit(make(X[:7]), y[:7], [0, 1, 2])
        assert_allclose(outputs(model.partial_fit(other(X[7:]), y[7:]), make(Y)), expected)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize("order", [1, -1])
def test_batches_of_strings_in_a_column_and_in_a_list(order):
    words, kernel = np.array(["".join("acgtu"[k] for k in row) for row in X]), kernels.Spectrum(1)
    first, second = [list, lambda part: pd.DataFrame({"word": part})][::order]
    model = mercer.KernelPerceptron(kernel).partial_fit(first(words[:7]), y[:7], [0, 1, 2])
    found = outputs(model.partial_fit(second(words[7:]), y[7:]), words)
    assert_allclose(found, in_two_batches(kernel, list, words, words))


def test_fields_of_records_by_name():
    table = np.rec.fromarrays([["ab", "a"], [1.0, 3]], names=["word", "size"])
    assert_array_equal(kernels.Spectrum(1).on("word")(table), [[2, 1], [1, 1]])
    model = mercer.KernelRidge(kernel=kernels.Linear().on("size")).fit(table, [1, 2])
    assert_allclose(model.coef_, [0, 7 / 11])


@each(COLUMNS_OF_ROWS)
def test_long_integers_in_a_column_of_rows(make):
    assert_allclose(kernels.Gaussian(0.2)(make(X + 2**60)), kernels.Gaussian(0.2)(X))


def test_length_scales_of_a_column_of_rows():
    frame, gaussian = pd.DataFrame({"row": list(X)}), kernels.Gaussian(0.1)
    for kernel in gaussian.scaled([1, 2, 3]).on("row"), gaussian.on("row").scaled([1, 2, 3]):
        assert_allclose(kernel(frame), gaussian(X / [1, 2, 3]))
    assert_allclose(gaussian.on("row").scaled([2, 5])(frame.assign(other=1)), gaussian(X / 2))


def test_a_float32_parameter_raises_no_warning(recwarn):
    assert_allclose(kernels.Matern(np.full(3, 2, np.float32))(X), kernels.Matern(2)(X))
    assert not recwarn


DAY, HOURS = np.timedelta64(1, "D"), np.timedelta64(24, "h")


@pytest.mark.parametrize(
    "times",
    [
        [[DAY], [HOURS]],
        np.array([[DAY, 1.5], [HOURS, 2]], object),
        [[np.datetime64("2020-01-01")], [np.datetime64("2020-01-02")]],
        [[datetime.date(2020, 1, 1)], [datetime.date(2020, 1, 2)]],
        [[datetime.timedelta(1)], [pd.Timedelta(hours=24)]],
        pd.DataFrame({"t": pd.Categorical([DAY, HOURS]), "x": [1, 2]}),
        pd.DataFrame({"t": pd.date_range("2020", periods=2, tz="UTC"), "x": [1, 2]}),
        pl.DataFrame({"t": [datetime.time(1), datetime.time(2)], "x": [1, 2]}),
        pa.table({"t": [datetime.date(2020, 1, 1), datetime.date(2020, 1, 2)], "x": [1, 2]}),
    ],
)
def test_times_are_refused_in_any_container(times):
    with pytest.raises(ValueError, match="dates or durations"):
        kernels.Linear()(times)


@pytest.mark.parametrize("argument", ["y", "sample_weight"])
def test_durations_are_refused_as_targets_and_weights(argument):
    with pytest.raises(ValueError, match=f"{argument} holds dates or durations"):
        mercer.KernelRidge().fit(X[:2], **{"y": [1, 2]} | {argument: [DAY, HOURS]})


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_errors_name_the_column(frame):
    with pytest.raises(ValueError, match=r"Y must hold numbers in column 'town'.*on\(columns\)"):
        mercer.gram(X[:, :2], frame({"size": [1, 2], "town": ["Ely", "Rye"]}))
    for holes in [1, None], [True, None]:
        with pytest.raises(ValueError, match="NaN"):
            mercer.gram(frame({"size": [1, 2], "holes": holes}))


def test_errors_name_the_argument():
    with pytest.raises(ValueError, match="X must hold numbers in column 1"):
        mercer.gram([[1, "a"], [2, "b"]])
    with pytest.raises(ValueError, match="rows of Y must be numbers of one length"):
        mercer.gram(X, [[1, 2, 3], [1]])
    for kernel in kernels.Gaussian(), np.dot:
        with pytest.raises(TypeError, match=r"Y must hold samples.*kernel="):
            mercer.gram(X, kernel)
    with pytest.raises(TypeError, match=r"Y must be a sequence of samples.*kernel="):
        mercer.gram(X, "rbf")


def jaccard(a, b):
    return (a & b).sum() / (a | b).sum()


@each({"array": np.asarray, "lists": DENSE["lists"], "tensor": Tensor} | FRAMES)
def test_a_function_gets_rows_of_the_given_type(make):
    bits = np.column_stack([X > 1, y >= 0])
    expected = kernel_ridge.KernelRidge(kernel=jaccard).fit(bits, y).predict(bits[:3])
    model = mercer.KernelRidge(kernel=jaccard).fit(make(bits), y)
    assert model.n_features_in_ == 4
    assert_allclose(model.predict(make(bits[:3])), expected)
    assert_allclose(mercer.gram(make(bits), kernel=jaccard, normalize=True).diagonal(), 1)


def shared_letters(a, b):
    return len(set(a) & set(b))


def test_a_function_gets_any_objects():
    words = ["oak", "ash", "yew"]
    expected = [[3, 1, 0], [1, 3, 0], [0, 0, 3]]
    assert mercer.gram(words, kernel=shared_letters).tolist() == expected
    assert mercer.gram(pl.Series(words), kernel=shared_letters).tolist() == expected
    assert mercer.gram([[1, 2]], [[1, 2], [3]], lambda a, b: len(a + b)).tolist() == [[4, 3]]
    rows = SPARSE["csr_matrix"](X)
    assert_allclose(mercer.gram(rows, kernel=lambda a, b: a @ b.T), pairwise_kernels(X))


def test_a_function_gets_the_same_samples_whatever_kernels_stand_beside_it():
    frame = pd.DataFrame({"a": [1, 2], "b": [3, 5]})
    parts = kernels.Linear().weighted(lambda X: X.std(axis=1)), kernels.Linear().on("a")
    assert_allclose(sum(parts)(frame), parts[0](frame) + parts[1](frame))
    assert sum(parts)(frame)[0, 0] == 11


@each(DENSE | {"records": records, "list of Series": lambda X: list(map(pd.Series, X))})
def test_a_function_gets_rows_of_numbers_as_arrays(make):
    assert_array_equal(mercer.gram(make(X), kernel=lambda a, b: a @ b), X @ X.T)


class Bag(list):
    pass


@pytest.mark.parametrize(
    "samples",
    [
        [pd.DataFrame(X), pd.DataFrame(X)],
        [pd.DataFrame(X), pd.DataFrame(X[:, :2])],
        [X, X[:, :2]],
        [Tensor(X), Tensor(X)],
        [Bag([1, 2]), Bag([3, 4])],
    ],
)
def test_functions_get_tables_and_other_objects_as_given(samples):
    def is_given(sample):
        return float(any(sample is own for own in samples))

    composed = kernels.Linear().compose(lambda items: [[is_given(item)] for item in items])
    assert_array_equal(composed(samples), 1)
    assert_array_equal(mercer.gram(samples, kernel=lambda a, b: is_given(a) * is_given(b)), 1)


@each(TENSORS)
def test_a_block_function_may_return_a_tensor(make):
    assert_array_equal(kernels.Custom(lambda A, B: make(A @ B.T))(X), X @ X.T)


def test_a_lone_row_is_not_taken_for_samples():
    model = mercer.KernelRidge(kernel=lambda a, b: np.sum(np.multiply(a, b))).fit(X, y)
    with pytest.raises(ValueError, match="X must be a 2D array of rows"):
        model.predict(X[0])


@pytest.mark.parametrize("times", [pd.to_datetime(["2020", "2021"]), pd.to_timedelta([1, 2], "D")])
def test_times_of_any_unit_are_the_same_categories_tokens_and_labels(times):
    fine, coarse = (pd.Series(times.as_unit(unit)) for unit in ("ns", "s"))
    assert_array_equal(kernels.Overlap()(fine.to_frame(), coarse.to_frame()), np.eye(2))
    assert list(kernels.Bayesian.from_labels(fine.to_frame(), [0, 1]).posteriors[0]) == list(times)
    assert_array_equal(kernels.Spectrum(1)([fine, list(coarse)]), 2)
    edge = 1 - np.eye(2)
    assert_array_equal(kernels.WeisfeilerLehman(1)([(edge, fine), (edge, list(coarse))]), 4)


@each(TENSORS)
def test_an_operator_multiplies_tensors(make):
    assert_allclose(mercer.GramOperator(X) @ make(1.0 * y), X @ X.T @ y)


def test_a_lazy_frame_is_named():
    with pytest.raises(TypeError, match=r"X is a lazy frame. Call its collect"):
        mercer.gram(FRAMES["polars"](X).lazy())
