"""solver="auto" against each forced solver, away from the cases it was tuned on."""

import numpy as np
import pytest

import mercer
from mercer import kernels

CASES = [
    ("diamonds", 3000, kernels.Gaussian(0.02), 1e-3),
    ("diamonds", 7000, kernels.Gaussian(2), 0.1),
    ("diamonds", 7000, kernels.Matern(3, 2.5), 1e-5),
    ("flights", 3000, kernels.Laplacian(0.1), 1e-2),
    ("flights", 7000, kernels.Gaussian(0.01), 1e-7),
    ("flights", 7000, kernels.Polynomial(), 10),
    ("flights", 10_000, kernels.Gaussian(0.3), 3),
    ("shuttle", 10_000, kernels.Exponential(0.3), 1e-2),
    ("letter", 7000, kernels.Cauchy(10), 0.3),
    ("fashion", 5000, kernels.Gaussian(), 0.1),
]


@pytest.mark.parametrize("contender", ["mercer", "cholesky", "cg"])
@pytest.mark.parametrize(("table", "n", "kernel", "alpha"), CASES, ids=repr)
def test_choice(measure, datasets, contender, table, n, kernel, alpha):
    X, y = (part[:n].astype(float) for part in datasets.table(table))
    model = mercer.KernelRidge(alpha, kernel=kernel, solver=contender.replace("mercer", "auto"))
    title = f"{n:,} of {table}, {kernel}, alpha {alpha}"
    measure(title, lambda: model.fit(X, y), "0.67x", rounds=1 if n > 5000 else 2)
    if contender == "mercer":
        measure.note(f"{model.solver_}, {model.n_iter_} steps")
    residuals = y[:500] - kernel(X[:500], X) @ model.dual_coef_ - alpha * model.dual_coef_[:500]
    assert np.sqrt(np.mean(residuals**2)) < 1e-6 * y.std()
