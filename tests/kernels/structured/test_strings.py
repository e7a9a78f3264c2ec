import itertools
import math
import os
import pickle
import signal
import threading
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.model_selection import cross_val_score

import mercer
from mercer._data.samples import Samples
from mercer._matrix.gram import Gram
from mercer.kernels import AllSubsequences, GapWeighted, Gaussian, Spectrum
from mercer.kernels._structured import strings as string_kernels

KERNELS = [Spectrum(2), AllSubsequences(), GapWeighted(1), GapWeighted(3, 0.7)]
KERNELS += [kernel.normalized() for kernel in KERNELS]
each_kernel = pytest.mark.parametrize("kernel", KERNELS, ids=repr)
examples = settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])


def collections(alphabet):
    return st.lists(st.text(alphabet, max_size=10), min_size=1, max_size=10)


def features(kernel, s):
    """Every substring or subsequence, one at a time."""
    if isinstance(kernel, Spectrum):
        return Counter(s[i : i + kernel.p] for i in range(len(s) - kernel.p + 1))
    found = Counter()
    weighted = isinstance(kernel, GapWeighted)
    for length in [kernel.p] if weighted else range(len(s) + 1):
        for places in itertools.combinations(range(len(s)), length):
            weight = kernel.decay ** (places[-1] - places[0] + 1) if weighted else 1
            found[tuple(s[i] for i in places)] += weight
    return found


def enumerated(kernel, strings):
    rows = [features(kernel, s) for s in strings]
    return np.array([[math.fsum(a[u] * b[u] for u in a) for b in rows] for a in rows])


def cosines(K):
    norms = np.sqrt(np.diag(K))
    norms[norms == 0] = 1
    return K / np.outer(norms, norms)


def check_against_enumeration(kernel, A, B, rtol):
    plain = enumerated(kernel, A + B)
    for k, K, tolerance in (kernel, plain, rtol), (kernel.normalized(), cosines(plain), 1e-13):
        assert_allclose(k(A + B), K, rtol=tolerance)
        assert_allclose(k(A, B), K[: len(A), len(A) :], rtol=tolerance)
        assert_allclose(k.diag(A + B), np.diag(K), rtol=tolerance)


def random_strings(rng, count, longest, alphabet="acgt"):
    return ["".join(rng.choice(list(alphabet), n)) for n in rng.integers(longest + 1, size=count)]


def use_features(monkeypatch, choice):
    monkeypatch.setattr(GapWeighted, "_prefers_features", lambda *_: choice)


@examples
@given(collections("abé\0"), collections("ab𝄞"), st.integers(1, 4))
def test_spectrum_is_exact(A, B, p):
    check_against_enumeration(Spectrum(p), A, B, rtol=0)


@examples
@given(collections("abé"), collections("ab𝄞"))
def test_all_subsequences_is_exact(isa, A, B):
    check_against_enumeration(AllSubsequences(), A, B, rtol=0)


@pytest.mark.parametrize("explicit", [False, True])
@examples
@given(collections("abé"), collections("ab𝄞"), st.integers(1, 5), st.floats(0.01, 1))
def test_gap_weighted(isa, monkeypatch, explicit, A, B, p, decay):
    use_features(monkeypatch, explicit)
    check_against_enumeration(GapWeighted(p, decay), A, B, rtol=1e-13)


@pytest.mark.parametrize("p", range(2, 12))
def test_gap_weighted_at_each_unrolled_length(isa, rng, monkeypatch, p):
    use_features(monkeypatch, False)
    strings = ["".join(rng.choice(["a", "b"], n, p=[0.8, 0.2])) for n in (13, 12, 11, 13, 9)]
    check_against_enumeration(GapWeighted(p, 0.9), strings[:2], strings[2:], rtol=1e-13)


def test_known_values():
    assert Spectrum(3)(["statistics"], ["computation"]) == 2
    assert AllSubsequences()(["gatta"], ["cata"]) == 14
    values = [GapWeighted(p, 0.5)(["gatta"], ["cata"]).item() for p in (1, 2, 3)]
    assert values == [1.5, 0.1953125, 0.015625]
    assert_allclose(GapWeighted(2, 0.3).normalized()(["cat"], ["car"]), 1 / 2.09, rtol=1e-15)
    assert_array_equal(Spectrum(3).normalized()(["", "ab"]), np.zeros((2, 2)))


@pytest.mark.parametrize("kernel", [Spectrum(2), Spectrum(5), GapWeighted(2)], ids=repr)
def test_many_tiles_match_enumeration(isa, rng, kernel):
    strings = random_strings(rng, 400, 14, "aaaaccgt") + random_strings(rng, 20, 14, "acwxyz")
    rows = [features(kernel, s) for s in strings]
    columns = list(set().union(*rows))
    table = np.array([[row[u] for u in columns] for row in rows])
    K = table @ table.T
    assert_allclose(kernel(strings), K, rtol=1e-14)
    assert_allclose(kernel(strings[300:], strings[:300]), K[300:, :300], rtol=1e-14)


@each_kernel
def test_blocks_threads_and_symmetry(rng, monkeypatch, kernel):
    use_features(monkeypatch, False)
    strings = [*random_strings(rng, 300, 30), "ga" * 150, *random_strings(rng, 9, 30, "acxy")]
    K = kernel(strings)
    assert_array_equal(K, K.T)
    with mercer.config_context(n_threads=1):
        assert_array_equal(kernel(strings), K)
    for cut in 1, 200, len(strings) - 1:
        assert_allclose(kernel(strings[:cut], strings[cut:]), K[:cut, cut:], rtol=1e-13)
    samples = Samples.check(strings, "X", as_vectors=False)
    rows, cols = rng.integers(len(strings), size=(2, 50))
    block = Gram(kernel, samples).operator().block(rows, cols).toarray()
    assert_allclose(block, K[np.ix_(rows, cols)], rtol=1e-13)


def test_long_strings_agree_by_both_methods(rng, monkeypatch):
    strings, kernel = random_strings(rng, 6, 3000), GapWeighted(4, 0.95)
    use_features(monkeypatch, True)
    expected = kernel(strings)
    use_features(monkeypatch, False)
    assert_allclose(kernel(strings), expected, rtol=1e-12)


def test_spectrum_counts_stay_exact_when_large():
    lengths = np.array([3, 200, 300, 70_000, 1_000_001] + [40] * 300)
    assert_array_equal(Spectrum(3)(["a" * n for n in lengths]), np.outer(lengths - 2, lengths - 2))


def test_spectrum_of_repetitive_strings_outgrows_short_tallies(isa, rng):
    kernel = Spectrum(3)
    strings = [*random_strings(rng, 70, 60), "a" * 4097, "ac" * 900]
    assert_array_equal(kernel(strings), enumerated(kernel, strings))
    longer = "a" * 70_000
    assert_array_equal(kernel([longer], strings)[0, -2:], [69_998 * 4095, 0])


def test_spectrum_tells_apart_strings_whose_hashes_collide():
    # Any polynomial hash modulo 2^64 confuses a long Thue-Morse word with its complement.
    word = [i.bit_count() % 2 for i in range(2048)]
    assert_array_equal(Spectrum(2048)([word, [1 - bit for bit in word]]), np.eye(2))


def exact_subsequences(s, t):
    counts = np.ones(len(t) + 1, object)
    for symbol in s:
        counts[1:] += np.cumsum(np.where(np.array(list(t)) == symbol, counts[:-1], 0))
    return counts[-1]


def exact_cosines(count, strings):
    K = [[count(s, t) for t in strings] for s in strings]
    places = range(len(strings))
    return np.sqrt([[K[i][j] ** 2 / (K[i][i] * K[j][j]) for j in places] for i in places])


def test_all_subsequences_past_float64(isa):
    kernel = AllSubsequences()
    assert_allclose(kernel(["a" * 514]), float(math.comb(1028, 514)), rtol=1e-13)
    with pytest.raises(ValueError, match="overflows"):
        kernel(["a" * 515])
    strings = ["a" * n for n in (2000, 2000, 1900, 2500)]
    expected = exact_cosines(lambda s, t: math.comb(len(s) + len(t), len(s)), strings)
    assert_allclose(kernel.normalized()(strings), expected, rtol=1e-12)


def test_all_subsequences_keeps_small_counts_beside_huge_ones():
    strings = ["a" * 600 + "b" * 650, "b" * 640 + "a" * 500]
    expected = np.exp2(
        math.log2(exact_subsequences(*strings))
        - sum(math.log2(exact_subsequences(s, s)) for s in strings) / 2
    )
    assert_allclose(AllSubsequences().normalized()(strings)[0, 1], expected, rtol=1e-11)


def test_gap_weighted_past_float64():
    p, decay = 260, Fraction(127, 128)

    def weight(n, tail):
        """The feature a...a of n letters; with `tail`, the feature a...ab once b follows them."""
        if tail:
            return sum(math.comb(span - 2, p - 2) * decay**span for span in range(p, n + 2))
        return sum((n - s + 1) * math.comb(s - 2, p - 2) * decay**s for s in range(p, n + 1))

    strings = ["a" * 540, "a" * 530 + "b"]
    shared, own = weight(530, 0), weight(530, 1)
    kernel = GapWeighted(p, float(decay))
    expected = math.sqrt(shared**2 / (shared**2 + own**2))
    assert_allclose(kernel.normalized()(strings[:1], strings[1:]), expected, rtol=1e-12)
    with pytest.raises(ValueError, match="overflows"):
        kernel(strings[:1])


@pytest.mark.parametrize("explicit", [False, True])
def test_gap_weighted_normalises_what_underflows(monkeypatch, explicit):
    use_features(monkeypatch, explicit)
    strings = ["abcabc", "bcabb", "ab"]
    expected = cosines(enumerated(Spectrum(3), strings))
    assert_allclose(GapWeighted(3, 1e-200).normalized()(strings), expected, atol=1e-15)


FORMS = {
    "tuple": tuple,
    "iterator": iter,
    "unicode array": np.array,
    "variable-width array": lambda X: np.array(X, np.dtypes.StringDType()),
    "object array": lambda X: np.array(X, object),
    "column": lambda X: np.array(X)[:, None],
    "pandas": lambda X: pd.Series(X, index=range(len(X), 0, -1)),
    "pandas categories": lambda X: pd.Series(X, dtype="category"),
    "polars": pl.Series,
    "polars lists": lambda X: pl.Series([list(s) for s in X]),
    "bytes": lambda X: [s.encode() for s in X],
    "bytes array": lambda X: np.array(X, "S"),
    "words": lambda X: [[c * 3 for c in s] for s in X],
    "numbers": lambda X: [np.array([-ord(c) for c in s]) for s in X],
    "text and tokens": lambda X: [X[0], *map(tuple, X[1:])],
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_forms_of_input(form):
    A, B = ["gattaca", "", "Cat x", "tact"], ["attack", "cata"]
    for kernel in KERNELS:
        assert_allclose(kernel(form(A), form(B)), kernel(A, B), rtol=1e-15)


@each_kernel
def test_nothing_to_compare(kernel):
    assert kernel([]).shape == (0, 0)
    assert kernel([], ["ab"]).shape == (0, 1)
    assert kernel(["ab"], []).shape == (1, 0)
    assert kernel(["\ud800b"], [""]) == kernel(["ab"], [""])


@pytest.mark.parametrize(
    ("X", "Y", "error", "message"),
    [
        ("gatta", None, TypeError, "sequence of samples"),
        (["a", None], None, TypeError, r"X\[1\].*NoneType"),
        (["a"], pd.Series(["a", np.nan]), TypeError, r"Y\[1\].*float"),
        ([{"a", "b"}], None, TypeError, r"X\[0\].*set"),
        ([[{"a"}]], None, TypeError, r"X\[0\].*unhashable"),
        ([[1.0, np.nan]], None, ValueError, "NaN"),
        (["a", b"a"], None, TypeError, "str and bytes"),
        (["a"], [b"a"], TypeError, "str and bytes"),
        (pd.DataFrame({"a": ["x"], "b": ["y"]}), None, TypeError, "one column"),
    ],
)
def test_bad_samples(X, Y, error, message):
    with pytest.raises(error, match=message):
        Spectrum(2)(X, Y)


def test_bad_parameters_and_limits():
    for params in {"p": 0}, {"p": 2.5}, {"p": 1001}, {"decay": 0}, {"decay": 1.1}:
        with pytest.raises(ValueError, match=f"{next(iter(params))} must be"):
            GapWeighted(**params)
    with pytest.raises(ValueError, match="up to 10,000 symbols, but Y has one of 10,001"):
        GapWeighted(1000).normalized()(["a"], ["a" * 10_001])
    with pytest.raises(ValueError, match="up to 5,000,000 symbols"):
        AllSubsequences()(["a" * 5_000_001])


@pytest.mark.skipif(os.name != "posix", reason="sends itself a signal")
@pytest.mark.parametrize("kernel", [AllSubsequences(), GapWeighted(20).normalized()], ids=repr)
def test_ctrl_c_stops_one_long_pair(kernel):
    threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(["ab" * 200_000])  # minutes of work


def test_algebra_and_columns(rng):
    strings, numbers = random_strings(rng, 12, 9), rng.normal(size=(12, 1))
    spectrum, gaps = Spectrum(2), GapWeighted(2, 0.8)
    S, G = enumerated(spectrum, strings), enumerated(gaps, strings)
    kernel = (spectrum + 2 * gaps**2).normalized() * gaps.normalized().exp()
    expected = cosines(S + 2 * G**2) * np.exp(cosines(G))
    assert_allclose(pickle.loads(pickle.dumps(kernel))(strings), expected, rtol=1e-13)
    mixed = spectrum.on("text") + Gaussian(1.0).on("size")
    for frame in pd.DataFrame, pl.DataFrame:
        table = frame({"text": strings, "size": numbers[:, 0]})
        assert_allclose(mixed(table), S + np.exp(-((numbers - numbers.T) ** 2)), rtol=1e-13)


@pytest.mark.parametrize("explicit", [False, True])
def test_sums_over_a_million_symbols_do_not_drift(monkeypatch, explicit):
    use_features(monkeypatch, explicit)
    n, decay = 1_000_000, 0.7
    expected = decay**2 * math.fsum((n - span + 1) * decay**span for span in range(2, 200))
    kernel = GapWeighted(2, decay)
    assert_allclose(kernel(["a" * n], ["aa"]), expected, rtol=2e-13)
    assert_allclose(kernel(["aa"], ["a" * n]), expected, rtol=2e-13)


@pytest.fixture
def motifs(rng):
    """Random DNA, in which every second string holds a motif."""
    labels = np.arange(90) % 2
    parts = zip(random_strings(rng, 90, 8), labels, random_strings(rng, 90, 8), strict=True)
    return [start + "gattaca" * label + end for start, label, end in parts], labels


@each_kernel
def test_operator(rng, motifs, kernel):
    A, B = motifs[0][:60], [*motifs[0][60:], "unseen"]
    K, cross = kernel(A), kernel(A, B)
    V, scale = rng.normal(size=(60, 3)), 1e-12 * K.max()
    assert_allclose(mercer.GramOperator(A, kernel=kernel) @ V, K @ V, atol=scale)
    operator = mercer.GramOperator(A, B, kernel=kernel)
    assert_allclose(operator.T @ V, cross.T @ V, atol=scale)
    assert_allclose(operator[5:9, -3:], cross[5:9, -3:], rtol=1e-13)
    assert_allclose(operator.diagonal(), cross.diagonal(), rtol=1e-13)


@pytest.mark.parametrize("kernel", KERNELS[4:], ids=repr)
@pytest.mark.parametrize(
    ("estimator", "method"),
    [
        (mercer.KernelRidge(), "predict"),
        (mercer.KernelRidgeClassifier(), "decision_function"),
        (mercer.KernelPerceptron(), "decision_function"),
        (mercer.KernelPCA(2), "transform"),
    ],
    ids=str,
)
def test_estimators_match_their_precomputed_selves(motifs, kernel, estimator, method):
    train, labels, test = motifs[0][:70], motifs[1][:70], [*motifs[0][70:], "gattxca", ""]
    model = clone(estimator).set_params(kernel=kernel).fit(pd.Series(train), labels)
    twin = clone(estimator).set_params(kernel="precomputed").fit(kernel(train), labels)
    expected = getattr(twin, method)(kernel(test, train))
    for fitted in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(getattr(fitted, method)(test), expected, atol=1e-8)


@pytest.mark.parametrize("form", ["tuple", "unicode array", "pandas", "polars", "words"])
def test_cross_validation(motifs, form):
    model = mercer.KernelRidgeClassifier(kernel=Spectrum(4).normalized())
    scores = cross_val_score(model, FORMS[form](motifs[0]), motifs[1], cv=3, error_score="raise")
    assert scores.min() > 0.9


@each_kernel
def test_training_strings_are_encoded_once(monkeypatch, motifs, kernel):
    sizes, encode = [], string_kernels.encode_strings

    def recording(samples, known):
        sizes.append(len(samples))
        return encode(samples, known)

    monkeypatch.setattr(string_kernels, "encode_strings", recording)
    model = mercer.KernelRidge(kernel=kernel).fit(*motifs)
    for _ in range(3):
        model.predict(["cat"])
    assert sizes.count(len(motifs[0])) == 1


def test_a_normalised_sum_survives_a_term_that_overflows():
    strings = ["a" * 600, "a" * 601, "b"]
    huge = AllSubsequences()
    total = (huge + Spectrum(1)).normalized()
    np.testing.assert_allclose(total(strings)[:2], huge.normalized()(strings)[:2], atol=1e-12)


def test_token_arrays_may_differ_in_length_between_fit_and_predict():
    model = mercer.KernelRidge(kernel=Spectrum(2)).fit(np.array([[1, 2, 3], [2, 3, 4]]), [1, 2])
    assert model.predict(np.array([[1, 2]])) == model.predict([[1, 2]]) != 0
