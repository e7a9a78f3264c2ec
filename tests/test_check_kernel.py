"""The conformance check must catch each kind of faulty kernel."""

import networkx as nx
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

    def definiteness(self, n_features=None):
        return "positive"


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


WORDS = ["statistics", "computation", "", "cat", "cart", "gatta"]
TREES = ["(VP (V brought) (NP (D a) (N cat)))", "(NP (D a) (N dog))", "(S (N cat) (N cat))"]
GRAPHS = [nx.cycle_graph(3), nx.path_graph(3), nx.star_graph(4), nx.path_graph(5)]


@pytest.mark.parametrize(
    ("kernel", "samples"),
    [
        (kernels.Spectrum(2), WORDS),
        (kernels.AllSubsequences(), np.array(WORDS)),
        (kernels.GapWeighted(2), [list(word) for word in WORDS]),
        (kernels.AllSubtrees(0.5), TREES),
        (kernels.CoRootedSubtrees(), TREES),
        (kernels.RandomWalk(0.05), GRAPHS),
        (kernels.WeisfeilerLehman(2), GRAPHS),
        (kernels.Diffusion(nx.cycle_graph(6), 0.3), [0, 2, 3, 5]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_structured_kernels_pass_alone_and_combined(kernel, samples):
    check_kernel(kernel, samples)
    combined = (2 * kernel.normalized().exp() + kernel**2).normalized()
    check_kernel(combined, samples)
    assert combined.n_dims == 1
