"""String kernels against strkernels, and against CountVectorizer with a matrix product."""

import gzip
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction.text import CountVectorizer

import mercer
from mercer.kernels import AllSubsequences, GapWeighted, Spectrum

# For generated stand-ins: the number of strings, their median length, its spread, the alphabet.
SHAPES = {
    "ep300": (4000, 100, 0, 4),
    "splice": (3190, 60, 0, 4),
    "trec_questions": (5952, 46, 0.4, 40),
    "scop_1.1": (3574, 140, 0.6, 20),
}
# strkernels would take hours on whole collections.
PEER_SAMPLE = {"splice": 200, "trec_questions": 220, "scop_1.1": 60}
SCOP_PROTEINS = 1000
MAX_DENSE_COLUMNS = 5000
DECAY = 0.5


def read(datasets, name):
    """Strings, labels and splits, shuffled. Generated strings have no labels."""
    rng = np.random.default_rng(0)
    if datasets.folder is None:
        warnings.warn(f"Generated data stands in for {name}.", stacklevel=1)
        count, median, spread, letters = SHAPES[name]
        lengths = np.round(median * rng.lognormal(0, spread, count)).astype(int)
        return ["".join(map(chr, 65 + rng.integers(letters, size=n))) for n in lengths], None, None
    text = gzip.decompress((datasets.folder / "strings" / f"{name}.tsv.gz").read_bytes()).decode()
    rows = np.array([line.split("\t") for line in text.rstrip("\n").split("\n")], object)
    labels, splits, strings = rng.permutation(rows).T
    return strings.tolist(), labels.astype(str), splits


def cells(strings):
    """The size of the tables for one triangle of the Gram matrix."""
    lengths = np.array([len(s) for s in strings], float)
    return (lengths.sum() ** 2 + lengths @ lengths) / 2


def strkernels_sum(strings, p):
    """It sums the lengths 1 to p."""
    peer = pytest.importorskip("strkernels").SubsequenceStringKernel
    return peer(normalizer=None, maxlen=p, ssk_lambda=DECAY)(strings, strings)


@pytest.mark.parametrize("contender", ["mercer", "strkernels"])
@pytest.mark.parametrize("p", [3, 4, 5])
@pytest.mark.parametrize("name", PEER_SAMPLE)
def test_gap_weighted(measure, contender, datasets, name, p):
    # strkernels compares UTF-8 bytes.
    strings = [s.encode("ascii", "replace").decode() for s in read(datasets, name)[0]]
    strings = strings[:SCOP_PROTEINS] if name == "scop_1.1" else strings
    title, few = f"GapWeighted({p}), {len(strings):,} of {name}", strings[:20]
    if contender == "mercer":
        K = measure(title, lambda: GapWeighted(p, DECAY)(strings), "10x", rounds=1)
        # A difference of its sums would be mostly their rounding.
        shorter = sum(GapWeighted(length, DECAY)(few) for length in range(1, p))
        K, expected = K[:20, :20] + shorter, strkernels_sum(few, p)
    else:
        sample = strings[: PEER_SAMPLE[name]]
        scale = cells(strings) / cells(sample)
        K = measure(title, lambda: strkernels_sum(sample, p), "10x", rounds=1, scale=scale)
        measure.note(f"scaled from {len(sample)} strings")
        expected = sum(GapWeighted(length, DECAY)(few) for length in range(1, p + 1))
    assert_allclose(K[:20, :20], expected, rtol=1e-12)


def substring_counts(strings, p):
    # Its own character analyser would merge runs of white space.
    def substrings(s):
        return [s[i : i + p] for i in range(len(s) - p + 1)]

    return CountVectorizer(analyzer=substrings, dtype=np.float64).fit_transform(strings)


def sparse_product(strings, p):
    counts = substring_counts(strings, p)
    return (counts @ counts.T).toarray()


def dense_product(strings, p):
    counts = substring_counts(strings, p).toarray()
    return counts @ counts.T


SPECTRA = {
    "mercer": lambda strings, p: Spectrum(p)(strings),
    "CountVectorizer, sparse": sparse_product,
    "CountVectorizer, dense": dense_product,
}


@pytest.mark.parametrize("contender", SPECTRA)
@pytest.mark.parametrize("p", range(3, 9))
@pytest.mark.parametrize("name", ["ep300", "trec_questions"])
def test_spectrum(measure, contender, datasets, name, p):
    strings, spectrum = read(datasets, name)[0], SPECTRA[contender]
    if spectrum is dense_product and substring_counts(strings, p).shape[1] > MAX_DENSE_COLUMNS:
        pytest.skip("The sparse product is far faster.")
    K = measure(f"Spectrum({p}), {name}", lambda: spectrum(strings, p), "4x", rounds=2)
    assert_array_equal(K[::20, ::20], sparse_product(strings[::20], p))


@pytest.mark.parametrize("contender", ["mercer"])
def test_all_subsequences(measure, contender, datasets):
    strings, kernel = read(datasets, "splice")[0], AllSubsequences().normalized()
    K = measure("AllSubsequences, normalised, splice", lambda: kernel(strings), rounds=1)
    assert_allclose(np.diag(K), 1, rtol=1e-14)


@pytest.mark.parametrize("contender", ["mercer"])
def test_ep300_accuracy(measure, contender, datasets):
    strings, labels, splits = read(datasets, "ep300")
    if labels is None:
        pytest.skip("Accuracy needs the real data.")
    strings, train = np.array(strings), splits == "train"
    model = mercer.KernelRidgeClassifier(kernel=Spectrum(6).normalized())
    accuracy = measure(
        "Ridge on the normalised Spectrum(6), ep300, fit and score",
        lambda: model.fit(strings[train], labels[train]).score(strings[~train], labels[~train]),
        "accuracy 92.5%",
    )
    measure.note(f"accuracy {accuracy:.2%}")
    assert accuracy > 0.92
