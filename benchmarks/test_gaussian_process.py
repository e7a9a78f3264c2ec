"""A kernel's value and gradient, and a whole fit, against scikit-learn's own kernels."""

import numpy as np
import pytest
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process import kernels as theirs

from mercer import kernels as k

ROWS = 2000
LENGTHS = np.linspace(1, 3, 8)
# Ours, theirs and the number of features.
TWINS = {
    "Gaussian": (k.Gaussian(sigma=2), theirs.RBF(2), 8),
    "c * Gaussian": (2 * k.Gaussian(sigma=2), 2 * theirs.RBF(2), 8),
    "Matern 5/2": (k.Matern(2, 2.5), theirs.Matern(2, nu=2.5), 8),
    "Matern 3/2, 8 length scales": (k.Matern(LENGTHS), theirs.Matern(LENGTHS), 8),
    "RationalQuadratic": (k.RationalQuadratic(2, 1.5), theirs.RationalQuadratic(2, 1.5), 8),
    "Periodic": (k.Periodic(), theirs.ExpSineSquared(), 1),
    "c * Gaussian * Periodic + Matern": (
        2 * k.Gaussian(sigma=2) * k.Periodic() + k.Matern(),
        2 * theirs.RBF(2) * theirs.ExpSineSquared() + theirs.Matern(),
        1,
    ),
}
contenders = pytest.mark.parametrize("contender", ["mercer", "scikit-learn"])


def in_order(name, contender):
    ours, twin, _ = TWINS[name]
    return (ours, twin) if contender == "mercer" else (twin, ours)


@contenders
@pytest.mark.parametrize("name", TWINS)
def test_value_and_gradient(measure, datasets, name, contender):
    X = datasets.table("kin40k")[0][:ROWS, : TWINS[name][2]].copy()
    kernel, other = in_order(name, contender)
    title = f"Value and gradient, {name}, {ROWS:,} x {X.shape[1]}"
    results = measure(title, lambda: kernel(X, eval_gradient=True), "8x")
    for actual, expected in zip(results, other(X[:200], eval_gradient=True), strict=True):
        np.testing.assert_allclose(actual[:200, :200], expected, atol=1e-11)


@contenders
def test_fit(measure, datasets, contender):
    X, y = (part[:800] for part in datasets.table("kin40k"))
    kernel, other = in_order("Matern 3/2, 8 length scales", contender)
    model = GaussianProcessRegressor(kernel, alpha=0.05)
    title = "GaussianProcessRegressor.fit, Matern 3/2, 8 length scales, 800 rows"
    measure(title, lambda: model.fit(X, y), "the same optimum", rounds=1)
    measure.note(f"log likelihood {model.log_marginal_likelihood_value_:.4f}")
    twin = GaussianProcessRegressor(other, alpha=0.05, optimizer=None).fit(X, y)
    value, slope = twin.log_marginal_likelihood(model.kernel_.theta, eval_gradient=True)
    assert value == pytest.approx(model.log_marginal_likelihood_value_)
    assert abs(slope).max() < 0.1
