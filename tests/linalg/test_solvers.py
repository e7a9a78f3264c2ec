"""Every solver and preconditioner, chosen by name so that no change of the costs can drop one."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from mercer import KernelRidge
from mercer._linalg import system
from mercer._linalg.costs import Costs
from mercer._linalg.dense.solvers import CholeskySolver, EliminationSolver, SpectralSolver
from mercer._linalg.iterative.solver import IterativeSolver
from mercer._linalg.plan import Attempt, Method, plan
from mercer._linalg.precondition.base import Diagonal, SingleCholesky
from mercer._linalg.precondition.low_rank import LowRankAndDiagonal, LowRankAndNeighbours
from mercer._linalg.precondition.pivoted_cholesky import PivotedCholesky
from mercer._linalg.solver import relative_tolerance
from mercer._matrix.operator import Cost
from mercer._matrix.stored import StoredMatrix

N = 530  # more than one group of neighbours and its context
RANDOM = np.random.default_rng(0)
X, WEIGHTS, TARGETS = (
    RANDOM.normal(size=(N, 2)),
    RANDOM.uniform(0.5, 2, N),
    RANDOM.normal(size=(N, 3)),
)
K = np.exp(-cdist(X, X))
MATRIX, SHIFT = StoredMatrix.of(K, None), 0.1 / WEIGHTS
A = K + np.diag(SHIFT)


def low_rank(dtype):
    return PivotedCholesky(MATRIX, 40, np.random.default_rng(0), dtype=dtype).complete()


def with_diagonal(dtype):
    found = low_rank(dtype)
    return LowRankAndDiagonal(found.factor, found.remainder, SHIFT)


PRECONDITIONERS = {
    "diagonal": lambda: Diagonal(K.diagonal(), SHIFT),
    "float32 factor": lambda: SingleCholesky(MATRIX, SHIFT),
    "low rank": lambda: with_diagonal(np.float64),
    "low rank in float32": lambda: with_diagonal(np.float32),
    "neighbours": lambda: LowRankAndNeighbours(MATRIX, low_rank(np.float64).factor, SHIFT),
    "neighbours in float32": lambda: LowRankAndNeighbours(
        MATRIX, low_rank(np.float32).factor, SHIFT
    ),
}
FACTORS = {
    "cholesky": lambda: CholeskySolver(MATRIX, SHIFT),
    "elimination": lambda: EliminationSolver(MATRIX, SHIFT, WEIGHTS),
    "spectral": lambda: SpectralSolver(MATRIX, SHIFT, WEIGHTS),
}


def iterative(name):
    return IterativeSolver(MATRIX, SHIFT, PRECONDITIONERS[name](), history=512)


@pytest.fixture(params=[*FACTORS, *PRECONDITIONERS])
def solver(request):
    return FACTORS[request.param]() if request.param in FACTORS else iterative(request.param)


def test_solutions_and_quadratic_forms(solver):
    expected = np.linalg.solve(A, TARGETS)
    assert_allclose(solver.solve(TARGETS), expected, atol=1e-7)
    assert_allclose(solver.solve(TARGETS, start=TARGETS), expected, atol=1e-7)
    assert_allclose(solver.quadratic(TARGETS), (TARGETS * expected).sum(axis=0), rtol=1e-7)


def test_a_new_shift_leaves_the_old_solver_whole(solver):
    shifted = solver.with_shift(3 * SHIFT)
    assert_allclose(
        shifted.solve(TARGETS), np.linalg.solve(K + np.diag(3 * SHIFT), TARGETS), atol=1e-7
    )
    assert_allclose(solver.multiply(solver.solve(TARGETS)), TARGETS, atol=1e-7)


def test_log_determinant(solver):
    value, error = solver.log_determinant()
    assert abs(value - np.linalg.slogdet(A)[1]) < 4 * error + 1e-3
    assert error < 8 if isinstance(solver, IterativeSolver) else error == 0


def test_a_warm_start_and_a_loose_tolerance_save_steps():
    cold, loose, warm = (iterative("diagonal") for _ in range(3))
    cold.solve(TARGETS)
    rough = loose.solve(TARGETS, tolerance=relative_tolerance(TARGETS, 1e-4))
    misses = np.linalg.norm(A @ rough - TARGETS, axis=0) / np.linalg.norm(TARGETS, axis=0)
    assert 1e-7 < misses.max() <= 1e-4
    warm.solve(TARGETS, start=np.linalg.solve(A, TARGETS + 1e-8))
    assert max(loose.n_steps, warm.n_steps) < 0.7 * cold.n_steps


def test_iteration_never_goes_on_far_past_its_patience():
    patient = iterative("diagonal")
    patient.solve(TARGETS)
    patience = 0.55 * patient.n_steps
    with pytest.raises(np.linalg.LinAlgError, match="times the tolerance"):
        IterativeSolver(MATRIX, SHIFT, patient.preconditioner, 512, patience).solve(TARGETS)


@pytest.mark.parametrize("name", PRECONDITIONERS)
def test_a_preconditioner_s_determinant_and_samples_go_with_its_inverse(name, rng):
    preconditioner = PRECONDITIONERS[name]()
    inverse = preconditioner.solve(np.eye(N))
    assert preconditioner.log_determinant() == pytest.approx(
        -np.linalg.slogdet(inverse)[1], abs=1e-2
    )
    whitened = np.linalg.cholesky((inverse + inverse.T) / 2).T @ preconditioner.sample(rng, 20 * N)
    # Marchenko and Pastur put the singular values of so much white noise within 1 +- 0.224.
    assert abs(np.sqrt(np.linalg.eigvalsh(whitened @ whitened.T / (20 * N))) - 1).max() < 0.24


@pytest.mark.parametrize("method", Method)
@pytest.mark.parametrize("intercept", [False, True])
def test_ridge_by_each_method(monkeypatch, method, intercept):
    monkeypatch.setattr(system, "plan", lambda *_: (Attempt(method),))
    model = KernelRidge([0.1, 0.2, 0.1], kernel="precomputed", fit_intercept=intercept)
    predictions = model.fit(K, TARGETS, WEIGHTS).predict(K)
    assert model.solver_ == (
        "cg" if "CG" in method.name else "cholesky" if method is Method.CHOLESKY else "dense"
    )
    residuals = TARGETS - predictions - model.alpha * model.dual_coef_ / WEIGHTS[:, None]
    assert abs(residuals).max() < 1e-6
    assert not intercept or abs(model.dual_coef_.sum(axis=0)).max() < 1e-9


def methods(
    size, solver="auto", budget=math.inf, has_shift=True, is_reused=False, condition=1e5, **changes
):
    cost = Cost(2e-9, 2e-9 * size, 2e-9 * size, 1e-9 * size**2, 5e-11 * size**2)._replace(**changes)
    attempts = plan(Costs(cost, size, 1, budget), solver, has_shift, is_reused, lambda: condition)
    return [attempt.method.name for attempt in attempts]


def test_plans():
    direct = ["CHOLESKY", "ELIMINATION", "SPECTRAL"]
    assert methods(100) == methods(20_000, "cholesky") == methods(20_000, has_shift=False) == direct
    assert methods(20_000, is_reused=True) == direct
    assert methods(20_000) == ["LOW_RANK_CG", "SINGLE_CHOLESKY_CG", *direct]
    assert methods(20_000, condition=1e9) == ["LOW_RANK_CG", *direct]
    assert methods(20_000, budget=1.3e9) == ["LOW_RANK_CG", "SINGLE_CHOLESKY_CG"]
    assert methods(100, "cg") == methods(20_000, budget=1e8) == ["LOW_RANK_CG"]
    assert methods(20_000, is_local=False) == ["LOW_RANK_CG", *direct]
    assert methods(20_000, budget=1e8, is_local=False) == ["LOW_RANK_CG"]
    assert methods(20_000, sweep=0, column=1e-3, row=1e-3) == ["DIAGONAL_CG", *direct]
