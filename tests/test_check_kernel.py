"""The conformance check must catch each kind of faulty kernel."""

import numpy as np
import pytest

from mercer import kernels
from mercer.kernels import formulas
from mercer.testing import check_kernel


class Tent(kernels.Kernel):
    width: float = 1.0

    domains = {"width": formulas.LENGTH}

    def formula(self, pair):
        return formulas.maximum(1 - pair.distance(1 / self.width), 0)


class Dome(kernels.Kernel):
    def formula(self, pair):
        return formulas.maximum(1 - pair.squared_distance(), 0)


class WrongDiagonal(kernels.Linear):
    unit_diagonal = True


class WrongCentering(kernels.Linear):
    def formula_for_centering(self, pair):
        return -pair.squared_distance()


class WrongNormalising(kernels.Linear):
    normalized_formula = kernels.Linear.formula


class WrongGradient(kernels.Matern):
    def derivative(self, pair, by):
        return 1.01 * super().derivative(pair, by)


def lopsided(X, Y):
    return (X + 1) @ Y.T


def standardised(X):
    return X - X.mean(axis=0)


@pytest.mark.parametrize(
    ("kernel", "fault"),
    [
        (kernels.Custom(lopsided), "symmetry"),
        (kernels.Linear().compose(standardised), "blocks"),
        (WrongDiagonal(), "the diagonal"),
        (WrongCentering(), "centering"),
        (WrongNormalising(), "normalising"),
        (Dome(), "definiteness"),
        (WrongGradient(), "the gradient"),
        (kernels.Custom(lambda X, Y: X @ Y.T), "pickling"),
    ],
)
def test_faults_are_caught(kernel, fault, rng):
    with pytest.raises(AssertionError, match=f"fails the check of {fault}"):
        check_kernel(kernel, rng.normal(size=(30, 1)))


@pytest.mark.parametrize("kernel", [Tent(2), "rbf", np.dot])
def test_valid_kernels_pass(kernel, rng):
    assert check_kernel(kernel, rng.normal(size=(30, 1)).tolist()) is None
