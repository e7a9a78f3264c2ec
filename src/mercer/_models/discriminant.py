"""Fisher's discriminant, as ridge regression on class contrasts and a small eigenproblem.

That is optimal scoring (Hastie, Buja and Tibshirani, 1995).
Let the columns of T span the centred class indicators, with T'WT = I. Ridge gives coefficients A
and fitted values F, and T = F + alpha A / W. So I splits into the explained part M = T'WF and the
rest N = alpha T'A. Each solution of M v = ratio N v makes A v one of Fisher's directions, and
`ratio` is its scatter between the classes over its regularised scatter within them.
"""

import dataclasses

import numpy as np
from scipy import linalg

from mercer._matrix.expansion import Expansion
from mercer._matrix.gram import Gram
from mercer._models.ridge.accuracy import lost_in_rounding
from mercer._models.ridge.fit import fit_ridge
from mercer._types import Array, Indices

# Bounds on what counts as no difference between the class means, relative to the largest one.
_NEGLIGIBLE = 1e-12, 1e-6
_WORST_RESIDUAL = 1e-3


@dataclasses.dataclass
class Discriminants:
    """The coordinates are the functions of `expansion`, by falling ratio.

    They have mean 0, and their regularised covariance within the classes is I.
    """

    expansion: Expansion
    class_means: Array
    ratios: Array


def fit_discriminants(gram: Gram, codes: Indices, weights: Array, alpha: float) -> Discriminants:
    """Every class from 0 to ``codes.max()`` must have some weight."""
    sizes = np.bincount(codes, weights)
    roots = np.sqrt(sizes)[:, None]
    contrasts = linalg.null_space(roots.T) / roots
    targets = contrasts[codes]
    fit = fit_ridge(gram, targets, alpha, weights, intercept=True)
    expansion = fit.expansion
    # The scatter within the classes comes from the dual equations, so those must hold.
    if expansion.weights is None and fit.residual > _WORST_RESIDUAL:
        raise lost_in_rounding(alpha)
    class_sums = np.zeros(contrasts.shape)
    np.add.at(class_sums, codes, weights[:, None] * expansion(gram))
    # Either part may be tiny, so neither is taken as I less the other.
    explained, rest = contrasts.T @ class_sums, alpha * (targets.T @ expansion.coef)
    try:
        ratios, vectors = linalg.eigh(explained + explained.T, rest + rest.T)
    except linalg.LinAlgError:
        ratios = np.array([-np.inf])
    if ratios[0] < -_WORST_RESIDUAL * max(ratios[-1], 1):
        raise ValueError(
            f"{gram.kernel!r} is not positive semidefinite on these samples, and gives a "
            "negative scatter. Use another kernel, or raise alpha."
        )
    ratios, vectors = np.maximum(ratios[::-1], 0), vectors[:, ::-1]
    fractions = ratios / (1 + ratios)
    noise = 4 * linalg.norm(explained + rest - np.eye(len(rest)))
    real = fractions > np.clip(noise, *(bound * fractions[0] for bound in _NEGLIGIBLE))
    # With v'Nv = 1/2, as above, the regularised scatter within the classes is share / 2.
    vectors *= np.sqrt(
        np.divide(2 * sizes.sum(), fractions, out=np.zeros_like(fractions), where=real)
    )
    # Later classes go to the positive side. The curve of their scores is one that seldom ties.
    vectors *= np.where(np.sqrt(np.arange(len(sizes))) @ class_sums @ vectors < 0, -1, 1)
    class_means = class_sums / sizes[:, None] @ vectors
    return Discriminants(expansion.mixed(vectors), class_means, ratios * real)
