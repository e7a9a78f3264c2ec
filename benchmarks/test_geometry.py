import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.preprocessing import KernelCenterer

from mercer import geometry

GAMMA, PERMUTATIONS = 1 / 8, 999
RBF = {"kernel": "rbf", "gamma": GAMMA}
PEER = "scikit-learn and NumPy"
BANDED_PEER = "the same in bands of 128 rows"


def whole_mean(X, Y):
    return rbf_kernel(X, Y, GAMMA).mean()


def banded_mean(X, Y):
    return sum(rbf_kernel(X[i : i + 128], Y, GAMMA).sum() for i in range(0, len(X), 128)) / (
        len(X) * len(Y)
    )


def orders(size, count):
    random = np.random.RandomState(0)
    return [np.arange(size)] + [random.permutation(size) for _ in range(count)]


def centered(X):
    K = rbf_kernel(X, gamma=GAMMA)
    return KernelCenterer().fit(K).transform(K, copy=False)


@pytest.fixture(scope="module")
def table(datasets):
    X, y = datasets.table("kin40k")
    return X, y[:, None]


@pytest.mark.parametrize("contender", ["mercer", PEER, BANDED_PEER])
def test_mmd(measure, contender, table):
    X, Y = table[0][:20_000], table[0][20_000:] + 0.1
    title, goal = "MMD, two samples of 20,000 of kin40k", f"10x {PEER}"
    if contender == "mercer":
        value = measure(title, lambda: geometry.squared_mmd(X, Y, **RBF), goal)
    else:
        mean = whole_mean if contender == PEER else banded_mean
        value = measure(title, lambda: mean(X, X) + mean(Y, Y) - 2 * mean(X, Y), goal, rounds=1)
    gap = geometry.center_of_mass(X, **RBF) - geometry.center_of_mass(Y, **RBF)
    assert value == pytest.approx(gap @ gap, rel=1e-9)


@pytest.mark.parametrize("contender", ["mercer", PEER])
def test_mmd_test(measure, contender, table):
    Z, n = table[0][:10_000], 5_000

    def ours():
        test = geometry.mmd_test(Z[:n], Z[n:], n_permutations=PERMUTATIONS, random_state=0, **RBF)
        return test.null_distribution

    def one_product():
        contrasts = np.where(np.array(orders(2 * n, PERMUTATIONS)) < n, 1 / n, -1 / n)
        return np.einsum("pi,pi->p", contrasts @ rbf_kernel(Z, gamma=GAMMA), contrasts)[1:]

    title = "MMD test, two samples of 5,000, 999 permutations (the peer in one product)"
    null = measure(title, ours if contender == "mercer" else one_product, rounds=1)
    first = orders(2 * n, 1)[1] < n
    assert null[0] == pytest.approx(geometry.squared_mmd(Z[first], Z[~first], **RBF), rel=1e-9)


@pytest.mark.parametrize("contender", ["mercer", PEER])
def test_hsic(measure, contender, table):
    X, Y = (side[:10_000] for side in table)
    title = "HSIC, 10,000 of kin40k"
    if contender == "mercer":
        value = measure(title, lambda: geometry.hsic(X, Y, **RBF))
    else:
        value = measure(
            title, lambda: np.vdot(centered(X), rbf_kernel(Y, gamma=GAMMA)) / len(X) ** 2, rounds=1
        )
    assert value == pytest.approx(geometry.hsic(Y, X, **RBF), rel=1e-9)


@pytest.mark.parametrize("contender", ["mercer", PEER])
def test_hsic_test(measure, contender, table):
    X, Y = (side[:2_000] for side in table)
    title = "HSIC test, 2,000 of kin40k, 999 permutations"

    def ours():
        test = geometry.hsic_test(X, Y, n_permutations=PERMUTATIONS, random_state=0, **RBF)
        return test.null_distribution

    def a_tenth():
        K, L = centered(X), rbf_kernel(Y, gamma=GAMMA)
        return [np.vdot(K, L[p].take(p, axis=1)) / K.size for p in orders(len(X), 99)][1:]

    if contender == "mercer":
        null = measure(title, ours, rounds=1)
    else:
        null = measure(title, a_tenth, rounds=1, scale=10)
        measure.note("99 permutations times 10")
    assert null[0] == pytest.approx(geometry.hsic(X, Y[orders(len(X), 1)[1]], **RBF), rel=1e-9)
