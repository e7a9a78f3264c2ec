"""What the kernels on strings, trees and graphs have in common."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from scipy import sparse

from mercer._data.samples import Identity, Samples
from mercer._formula.pair import Pair
from mercer.kernels._base import Positive

Encoded = TypeVar("Encoded")


class StructuredKernel(Positive):
    """A kernel whose samples are objects, not rows of numbers."""

    _reads_objects = True

    @property
    def requires_vector_input(self) -> bool:
        return False


def encode_pair(
    pair: Pair, key: Hashable, encode: Callable[[Samples, Any], tuple[Encoded, Any]]
) -> tuple[Encoded, Encoded]:
    """Encode both sides in one vocabulary: that of `pair.y`, the training samples.

    ``encode(collection, known)`` gives the encoded samples (an array, or anything with
    ``take(index)``) and their vocabulary. `known` is None for the training collection, which is
    encoded once for all queries. For queries it is the training vocabulary, which must not change;
    what it lacks needs codes that match no training sample. A symmetric pair gets one object twice.
    """
    training, vocabulary = pair.y.shared((key, "vocabulary"), lambda root: encode(root, None))
    right = pair.y.derive((key, "encoded"), lambda _: training)
    if pair.x.root is pair.y.root:
        return pair.x.derive((key, "encoded"), lambda _: training), right
    against = key, Identity(pair.y.root)
    return pair.x.derive(against, lambda root: encode(root, vocabulary)[0]), right


def count_rows(pair: Pair, key: Hashable, count: Callable[[Samples, Any], tuple[Any, Any]]) -> Pair:
    """The samples as rows of counts, whose dot product is the kernel.

    `count` is as `encode` in `encode_pair`, and gives a sparse array with a row for each sample.
    Columns that queries have beyond the training samples' are dropped.
    """

    def encode(root: Samples, known: Any) -> tuple[Samples, Any]:
        vocabulary, width = known or (None, None)
        counts, vocabulary = count(root, vocabulary)
        counts = sparse.csr_array(counts, dtype=float)
        width = width or max(counts.shape[1], 1)
        counts.resize(len(root), width)
        return Samples.check(counts, root.name, as_vectors=True), (vocabulary, width)

    return Pair(*encode_pair(pair, key, encode))
