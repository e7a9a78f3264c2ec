"""Kernels on strings."""

import math
from typing import Any

import numpy as np
from scipy import sparse

from mercer._data.samples import Identity, Samples
from mercer._data.symbols import encode_strings
from mercer._engine.simd.loops import Term
from mercer._engine.sources.strings import LONGEST_TALLIED, EqualCodes, Strings, Substrings
from mercer._engine.sources.subsequences import (
    AnyLength,
    FixedLength,
    FixedLengthFeatures,
    Subsequences,
    features_seconds,
)
from mercer._formula import features
from mercer._formula.expression import Expression
from mercer._formula.features import Features
from mercer._formula.metrics import metric
from mercer._formula.pair import Pair
from mercer._runtime import rates, sweeps
from mercer._runtime.execution import run
from mercer._runtime.memory import memory_budget
from mercer._types import Array
from mercer.kernels._domains import number, whole
from mercer.kernels._structured.base import StructuredKernel, count_rows, encode_pair
from mercer.kernels._structured.counting import CountingKernel

# The length of a string times p. A thread's table takes up to 64 bytes for each.
MAX_TABLE = 10_000_000
# Up to this p, no dot product of explicit features is large enough to need a shift.
_MAX_EXPLICIT_P = 12
_MAX_EXPLICIT_BYTES = 2**29
_MAX_TALLIED_CODES = 4096  # their table then fits in 512 kB of L2
_SETUP_SECONDS = 10 * rates.PYTHON_CALL


def _encoded(pair: Pair) -> tuple[Strings, Strings]:
    return encode_pair(pair, "strings", encode_strings)


class Spectrum(StructuredKernel):
    """k(s, t) = the number of pairs of equal substrings of length p, one from each string.

    Samples are `str` (compared by code point), `bytes`, or sequences of hashable tokens.

    Parameters
    ----------
    p : whole number >= 1
    """

    p: int = 3

    domains = {"p": whole(1, 1_000_000)}

    def formula(self, pair: Pair) -> Expression:
        x, y = self._codes(pair)
        substrings = self._substrings(pair)
        n_codes = substrings.n_codes
        filling = substrings.encoded.mean_length / max(n_codes, 1)
        # Rarer substrings suit the sparse product, and commoner ones the dense.
        suits_tallies = n_codes <= _MAX_TALLIED_CODES and 1 / 50 < filling < 2
        if suits_tallies and max(x.longest, y.longest) <= LONGEST_TALLIED:
            return pair.source(lambda _: EqualCodes(x, y, n_codes))
        return self._rows(pair).dot()

    def _explicit_features(self, pair: Pair) -> Features | None:
        return features.Rows.of(self._rows(pair))

    def _substrings(self, pair: Pair) -> Substrings:
        """Those of the training strings, each with a code."""

        def find(root: Samples) -> Substrings:
            return Substrings(_encoded(Pair(root, root))[1], int(self.p))

        return pair.y.shared(("substrings", self.p), find)

    def _codes(self, pair: Pair) -> tuple[Strings, Strings]:
        """Each string as the codes of its substrings."""

        def encode(root: Samples, is_query: bool | None) -> tuple[Strings, bool]:
            substrings = self._substrings(pair)
            if not is_query:
                return substrings.encoded, True
            return substrings.encode(_encoded(Pair(root, pair.y.root))[0]), True

        return encode_pair(pair, ("substring codes", self.p), encode)

    def _rows(self, pair: Pair) -> Pair:
        def count(root: Samples, _: bool | None) -> tuple[Any, bool]:
            codes = self._codes(Pair(root, pair.y.root))[0]
            return _code_counts(codes, self._substrings(pair).n_codes), True

        return count_rows(pair, ("substring counts", self.p), count)


def _code_counts(strings: Strings, n_codes: int) -> Any:
    """A sparse row for each string of a whole collection."""
    shape = len(strings.starts), max(n_codes, 1)
    return sparse.csr_array(strings.count_codes(n_codes), shape=shape)


class AllSubsequences(CountingKernel):
    """k(s, t) = the number of pairs of equal subsequences, the empty one included.

    Samples are as for `Spectrum`, of up to 5 million symbols. The count can overflow from 515
    symbols on, which raises an error. That of ``normalized()`` never does.
    """

    def _counts(self, pair: Pair) -> Subsequences:
        return AnyLength(*_within_limit(pair, MAX_TABLE // 2, self))


class GapWeighted(CountingKernel):
    """k(s, t) = the sum of decay^(span in s + span in t) over equal subsequences of length p.

    A span runs from the first symbol of the subsequence to its last. Samples are as for
    `Spectrum`, of up to 10 million / p symbols. ``normalized()`` stays right where the sum itself
    would overflow or underflow.

    Parameters
    ----------
    p : whole number from 1 to 1000
    decay : float in (0, 1]
    """

    p: int = 3
    decay: float = 0.5

    domains = {
        "p": whole(1, 1000),
        "decay": number("a number > 0 and <= 1", lambda value: 0 < value <= 1),
    }

    # Only the gaps are weighted at first. The rest, decay^(2 p), cancels on normalising.

    def formula(self, pair: Pair) -> Expression:
        if (product := self._feature_product(pair)) is not None:
            return product * self.decay ** (2 * self.p)
        counts = self._counts(pair, gaps_only=False)
        return pair.source(lambda _: counts)

    def normalized_formula(self, pair: Pair) -> Expression:
        if (product := self._feature_product(pair)) is None:
            return super().normalized_formula(pair)
        left, right = pair.per_sample((self._cache_key, "shifted norms"), self._shifted_norms)
        return product * pair.outer_product(left[:, 1], right[:, 1])

    def _shifted_norms(self, own: Pair) -> Array:
        if (product := self._feature_product(own)) is None:
            return super()._shifted_norms(own)
        diagonal = sweeps.diagonal(own.compile(product, self))
        return np.column_stack([0 * diagonal, sweeps.inverse_roots(diagonal, "The diagonal")])

    def _counts(self, pair: Pair, gaps_only: bool = True) -> Subsequences:
        p = int(self.p)
        return FixedLength(*_within_limit(pair, MAX_TABLE // p, self), p, self.decay, gaps_only)

    def _feature_product(self, pair: Pair) -> Expression | None:
        """The dot product of explicit features, if that is cheaper than the programme."""
        if self.p == 1:
            return Spectrum(1).formula(pair)
        # The choice is made once, so that the features serve all blocks of these collections.
        key = "gap features", self.p, self.decay
        roots = Pair(pair.x.root, pair.y.root)
        queries, training = _encoded(roots)
        alphabet = pair.y.shared("alphabet", lambda _: int(training.symbols.max(initial=0)) + 1)
        choice = key, "chosen", None if roots.symmetric else Identity(roots.y)
        if not pair.x.shared(choice, lambda _: self._prefers_features(roots, alphabet)):
            return None

        def encode(root: Samples, known: bool | None) -> tuple[Samples, bool]:
            strings = queries if known else training
            job = run(FixedLengthFeatures(strings, int(self.p), self.decay, alphabet))
            return Samples.check(job.features, root.name, as_vectors=True), True

        return metric(Term.DOT, *encode_pair(pair, key, encode))

    def _prefers_features(self, roots: Pair, alphabet: int) -> bool:
        p, pairs = int(self.p), math.prod(roots.shape)
        width: int = alphabet**p
        size = 8 * width * sum(map(len, {roots.x, roots.y}))
        if p > _MAX_EXPLICIT_P or not pairs or size > _MAX_EXPLICIT_BYTES:
            return False
        seconds = sum(features_seconds(side, p, alphabet) for side in set(_encoded(roots)))
        saving = self._counts(roots).pair_seconds - width * rates.MULTIPLY
        return seconds + _SETUP_SECONDS < pairs * saving and size <= memory_budget(size)


def _within_limit(pair: Pair, limit: int, kernel: object) -> tuple[Strings, Strings]:
    sides = _encoded(pair)
    for samples, strings in zip((pair.x, pair.y), sides, strict=True):
        if strings.longest > limit:
            raise ValueError(
                f"{kernel!r} takes strings of up to {limit:,} symbols, "
                f"but {samples.name} has one of {strings.longest:,}."
            )
    return sides
