"""Kernels that count the fragments two trees share."""

from typing import ClassVar, NamedTuple

from mercer._data.brackets import read_trees
from mercer._data.samples import Samples
from mercer._data.tables import as_list
from mercer._engine.interning import Vocabulary
from mercer._engine.sources.counting import Counting
from mercer._engine.sources.subtrees import Subtrees, index_productions
from mercer._formula.pair import Pair
from mercer._types import Array, Indices
from mercer.kernels._domains import LENGTH
from mercer.kernels._structured.base import encode_pair
from mercer.kernels._structured.counting import CountingKernel


class Forest(NamedTuple):
    nodes: Array
    spans: Array

    def take(self, index: Indices) -> "Forest":
        return Forest(self.nodes, self.spans[index])


class TreeKernel(CountingKernel):
    decay: float = 1.0

    domains = {"decay": LENGTH}
    _co_rooted: ClassVar[bool]

    def _counts(self, pair: Pair) -> Counting:
        x, y = encode_pair(pair, ("trees", self._co_rooted), self._encode)
        return Subtrees(x, y, self.decay, self._co_rooted)

    def _encode(self, samples: Samples, known: Vocabulary | None) -> tuple[Forest, Vocabulary]:
        vocabulary = Vocabulary(known)
        trees = read_trees(as_list(samples), samples.name, vocabulary)
        return Forest(*index_productions(*trees, vocabulary, self._co_rooted)), vocabulary


class AllSubtrees(TreeKernel):
    """Counts the pairs of equal fragments anywhere in two ordered, labelled trees.

    A production is a node's label with its children's labels. A fragment keeps all of a node's
    children or none, has at least one production, and weighs decay for each. So k(s, t) is the sum
    of C(u, v) over all nodes u of s and v of t, where C is 0 unless u and v have the same
    production, and else decay prod_i (1 + C(u_i, v_i)) over their children. This is the
    subset-tree kernel of Collins and Duffy. A lone leaf has no fragments.

    Parameters
    ----------
    decay : float > 0

    Notes
    -----
    A tree is given in one of two forms, which may be mixed:

    - Bracketed text, as `str` or UTF-8 `bytes`: ``"(NP (D a) (N cat))"``. Any white space may stand
      between the parts, and a leaf may be bare or bracketed, ``cat`` or ``(cat)``. An unlabelled
      outer bracket is dropped, or is a root labelled "" if it holds several trees. A label has
      no spaces, and a bracket only after a backslash. Malformed text raises ValueError with the
      sample's index and the position.
    - Nested tuples or lists, each a label and then the children:
      ``("NP", ("D", "a"), ("N", "cat"))``. Any other hashable value is a label. NLTK's trees work.

    A tree may have 50 million nodes, at any depth. Python cannot pickle deeply nested tuples, so
    give such trees as text to a model that you will save. A pair takes time in proportion to its
    pairs of nodes with equal productions, which is quadratic if one production repeats throughout.
    A value beyond float64 raises ValueError, but ``normalized()`` stays right.
    """

    _co_rooted = False


class CoRootedSubtrees(TreeKernel):
    """Counts the equal fragments that start at the roots of two ordered, labelled trees.

    k(s, t) = C(root of s, root of t), where C(u, v) is 0 unless u and v have the same label and the
    same children's labels, and else decay prod_i (1 + C(u_i, v_i)) over their children.

    Parameters
    ----------
    decay : float > 0

    Notes
    -----
    Fragments, input forms and limits are those of `AllSubtrees`, but a pair takes linear time.
    """

    _co_rooted = True
