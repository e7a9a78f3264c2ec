"""The compiled readers and counters of long inputs: what they give, and that Ctrl-C gets in."""

import signal
from collections import Counter

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from mercer._data.adjacency import GraphReader, count_labels
from mercer._data.samples import Samples
from mercer._data.sequences import read_sequences
from mercer._engine import copying
from mercer._engine.sources.strings import Strings
from mercer._formula import metrics


@pytest.mark.parametrize("n_codes", [1, 63, 64, 65, 4096, 4097, 300_000])
def test_counts_are_canonical(rng, n_codes):
    lengths = np.array([0, 1, 700, 0, 65, 5000])
    symbols = rng.integers(n_codes, size=lengths.sum())
    symbols[:3] = n_codes - 1, 0, n_codes - 1
    strings = Strings(symbols, np.cumsum(lengths) - lengths, lengths).take([5, 0, 2, 2, 1, 4, 3])
    counts, columns, bounds = strings.count_codes(n_codes)
    assert (counts.dtype, columns.dtype, bounds.dtype) == (np.float64, np.int32, np.int32)
    for i, (start, length) in enumerate(zip(strings.starts, strings.lengths, strict=True)):
        row = slice(*bounds[i : i + 2])
        expected = sorted(Counter(symbols[start : start + length]).items())
        assert list(zip(columns[row], counts[row], strict=True)) == expected


def test_equal_symbols_get_equal_codes_in_any_form():
    texts = ["a\xe9a", "", "\u4e2da", "\U0001f600\ud800\xe9"]  # 1, 2 and 4 bytes for each
    items, codes = [*texts, list(texts[2]), np.array(list("ab") * 40_000), ("a", 7)], {}
    symbols, lengths, kinds = read_sequences(items, "X", codes, True)
    assert symbols.tolist() == [codes[symbol] for item in items for symbol in item]
    assert sorted(codes.values()) == list(range(7))
    assert lengths.tolist() == list(map(len, items))
    assert kinds == {str}
    symbols, _, _ = read_sequences(["zay", [8, 7]], "Y", codes, False)
    assert symbols.tolist() == [7, codes["a"], 7, 7, codes[7]]
    assert len(codes) == 7


@pytest.mark.parametrize(("claimed", "message"), [(2, "more tokens"), (4, "fewer tokens")])
def test_a_sequence_whose_length_is_wrong(claimed, message):
    class Tokens(list):
        def __len__(self):
            return claimed

    with pytest.raises(TypeError, match=rf"X\[1\].*{message}"):
        read_sequences(["ab", Tokens("abc")], "X", {}, True)


@pytest.mark.parametrize("order", ["C", "K"])
@pytest.mark.parametrize("view", [np.asarray, np.transpose, np.ravel, lambda a: a[::2, ::-1]])
def test_a_copy_in_pieces(monkeypatch, rng, view, order):
    monkeypatch.setattr(copying, "_PIECE_ENTRIES", 30)
    array = view(rng.integers(100, size=(41, 13)))
    result, expected = copying.copied(array, float, order), array.astype(float, order)
    assert_array_equal(result, expected, strict=True)
    assert result.strides == expected.strides


@pytest.mark.parametrize("at_once", [100, 10**9])
def test_dense_columns_are_found_in_ranges(monkeypatch, rng, at_once):
    monkeypatch.setattr(metrics, "_SORTED_AT_ONCE", at_once)
    X = (rng.random((300, 90)) < rng.uniform(0, 0.3, 90)).astype(float)
    X[7] = 0
    expected = np.flatnonzero(X.mean(axis=0) > metrics.DENSE_COLUMN_SHARE)
    for rows in X, sparse.csr_array(X):
        assert_array_equal(metrics._dense_columns(Samples.check(rows, "X", True)), expected)


SIZE = 5_000_000
LONG_CALLS = {
    "text": lambda _: (read_sequences, ["acgt" * SIZE], "X", {}, True),
    "bytes": lambda _: (read_sequences, [b"acgt" * SIZE], "X", {}, True),
    "tokens": lambda codes: (read_sequences, [codes % 9], "X", {}, True),
    "empty strings": lambda _: (read_sequences, [""] * SIZE, "X", {}, True),
    "counts": lambda codes: (Strings(codes, [0], [SIZE]).count_codes, SIZE),
    "labels": lambda codes: (count_labels, codes[None], np.array([0, SIZE]), SIZE),
    "edges": lambda _: (GraphReader(None).add_dense, np.ones((2000, 2000))),
}


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs a timer signal")
@pytest.mark.parametrize("name", LONG_CALLS)
def test_signals_are_handled_inside_one_long_call(rng, name):
    """Signals that a call ignores merge into one, which is handled after it."""
    (function, *arguments), handled = (
        LONG_CALLS[name](rng.integers(SIZE, size=SIZE, dtype="i4")),
        [],
    )
    before = signal.signal(signal.SIGALRM, lambda *_: handled.append(None))
    signal.setitimer(signal.ITIMER_REAL, 2e-4, 2e-4)
    try:
        function(*arguments)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)
    assert len(handled) > 10
