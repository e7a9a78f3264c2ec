"""A conformance check for anyone's kernel."""

import pickle
from typing import Any

import numpy as np
from sklearn.base import clone

from mercer._api.gram import gram
from mercer._api.operator import GramOperator
from mercer._data.samples import Samples
from mercer._matrix.gram import Gram
from mercer._types import Array
from mercer.kernels import Kernel
from mercer.kernels._names import as_kernel

__all__ = ["check_kernel"]


def check_kernel(kernel: Any, samples: Any) -> None:
    """Check that a kernel behaves as mercer's estimators expect.

    The checks are symmetry, the diagonal, blocks, products, the centred and normalised forms, the
    claimed definiteness, the gradient, cloning and pickling. They cannot tell whether the formula
    is the one you meant.

    Parameters
    ----------
    kernel : Kernel, str or callable
    samples : samples of the kind that the kernel takes
        At least 2. A few dozen are enough.

    Raises
    ------
    AssertionError
        Names the first check that fails.
    """
    check = _Check(as_kernel(kernel, {}), samples)
    check.symmetry()
    check.blocks()
    check.products()
    check.other_forms()
    check.definiteness()
    check.gradient()
    check.copies()


class _Check:
    def __init__(self, kernel: Kernel, data: Any) -> None:
        self.kernel, self.samples = kernel, Samples.check(data, "samples", as_vectors=False)
        self.data, self.count = self.samples.data, len(self.samples)
        if self.count < 2:
            raise ValueError(f"check_kernel needs at least 2 samples, not {self.count}.")
        self.is_single = self.samples.is_single
        self.matrix = kernel(self.data).astype(float)
        # Two results that each keep the promised accuracy may differ by twice it.
        self.tolerance = 2e-5 if self.is_single else 2e-12
        self.size = float(abs(self.matrix).max())
        self.random = np.random.default_rng(0)

    def require(self, holds: Any, what: str) -> None:
        if not holds:
            raise AssertionError(f"{self.kernel!r} fails the check of {what}.")

    def compare(self, actual: Array, expected: Array, what: str, size: float | None = None) -> None:
        self.require(actual.shape == expected.shape, f"{what}: the shape is {actual.shape}")
        error = abs(actual - expected).max()
        limit = self.tolerance * (self.size if size is None else size)
        self.require(error <= limit, f"{what}: it is off by {error:.3g}")

    def symmetry(self) -> None:
        self.require((self.matrix == self.matrix.T).all(), "symmetry")
        # k(X) mirrors one triangle, so only a second collection shows the other.
        both = self.kernel(self.data, self.samples.take(np.arange(self.count)).data)
        self.compare(both, both.T, "symmetry")
        self.compare(both, self.matrix, "k(X, X) against k(X)")

    def blocks(self) -> None:
        order = self.random.permutation(self.count)
        for rows, cols in np.split(order, [1]), np.array_split(order, 2):
            expected = self.matrix[np.ix_(rows, cols)]
            left, right = self.samples.take(rows).data, self.samples.take(cols).data
            self.compare(self.kernel(left, right), expected, "blocks")
            self.compare(self.kernel(right, left), expected.T, "blocks")
            self.compare(
                GramOperator(self.data, kernel=self.kernel)[rows, cols], expected, "blocks"
            )
        self.compare(self.kernel.diag(self.data), np.diag(self.matrix), "the diagonal")

    def products(self) -> None:
        operator = GramOperator(self.data, kernel=self.kernel)
        columns = self.random.uniform(-1, 1, (self.count, 3)) / self.count
        self.compare(operator @ columns, self.matrix @ columns, "products")
        self.compare(operator.T @ columns[:, 0], self.matrix @ columns[:, 0], "products")

    def centered(self) -> Array:
        means = self.matrix.mean(axis=0)
        centered: Array = self.matrix - means - means[:, None] + means.mean()
        return centered

    def other_forms(self) -> None:
        actual = gram(self.data, kernel=self.kernel, center=True)
        self.compare(actual, self.centered(), "centering", 4 * self.size)
        # Where an entry has underflowed, the normalised form knows more than the matrix does.
        least = 1e-25 if self.is_single else 1e-290
        if self.claim() == "positive" and np.diag(self.matrix).min() > least:
            roots = np.sqrt(np.diag(self.matrix))
            expected = self.matrix / roots / roots[:, None]
            self.compare(self.kernel.normalized()(self.data), expected, "normalising", 2)

    def claim(self) -> str:
        samples = self.kernel._samples(self.data, "samples")
        return Gram(self.kernel, samples).definiteness

    def definiteness(self) -> None:
        if (claim := self.claim()) != "indefinite":
            least = np.linalg.eigvalsh(self.matrix if claim == "positive" else self.centered())[0]
            self.require(
                least >= -self.tolerance * self.size * self.count,
                f"definiteness: it claims {claim!r}, but has the eigenvalue {least:.3g}",
            )

    def gradient(self) -> None:
        if self.is_single or not self.kernel.n_dims:
            return
        theta = self.kernel.theta
        _, gradient = self.kernel(self.data, eval_gradient=True)
        for k, direction in enumerate(np.eye(len(theta))):
            # A kernel that turns quickly needs the shorter step, whose rounding is the greater.
            step = 1e-6 / max(1, abs(gradient[:, :, k]).max() / (self.size or 1))
            moved = (theta + sign * step * direction for sign in (1, -1))
            above, below = (self.kernel.clone_with_theta(each)(self.data) for each in moved)
            expected = (above - below) / (2 * step)
            size = 1e7 * max(self.size, abs(expected).max())
            self.compare(gradient[:, :, k], expected, f"the gradient by theta[{k}]", size)

    def copies(self) -> None:
        self.compare(clone(self.kernel)(self.data), self.matrix, "cloning", 0)
        try:
            restored = pickle.loads(pickle.dumps(self.kernel))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise AssertionError(f"{self.kernel!r} fails the check of pickling: {error}") from error
        self.compare(restored(self.data), self.matrix, "pickling", 0)
