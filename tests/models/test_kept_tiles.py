"""Which fits spend memory on tiles. Each is stopped before its first pass over the entries."""

import numpy as np
import pytest

import mercer
from mercer import KernelKMeans, KernelPCA, KernelRidge
from mercer._linalg import system
from mercer._linalg.precondition.base import Diagonal
from mercer._matrix.cached import is_worth_keeping
from mercer._matrix.operator import Cost
from mercer._matrix.tiled import Tiled
from mercer._models.kmeans import fit as kmeans
from mercer._runtime import memory, rates

STEPS = 30


class Decided(Exception):
    pass


def keeps_tiles(monkeypatch, model, shape, free=20e9):
    def decide(answer):
        def stop(*_, **__):
            raise Decided(answer)

        return stop

    def preconditioner(matrix, shift, *_):
        return Diagonal(np.ones(len(shift)), shift), STEPS

    monkeypatch.setattr(memory, "_machine_room", lambda: free)
    monkeypatch.setattr(system, "grow_preconditioner", preconditioner)
    monkeypatch.setattr(Tiled, "cached", decide(True))
    for owner, name in (Tiled, "multiply"), (system, "CholeskySolver"), (kmeans, "Seeder"):
        monkeypatch.setattr(owner, name, decide(False))
    X = np.random.default_rng(0).random(shape)
    with pytest.raises(Decided) as decision:
        model.fit(X, X[:, 0])
    return decision.value.args[0]


ITERATIVE = KernelRidge(kernel="rbf", solver="cg")
DIRECT = KernelRidge(kernel="rbf", solver="cholesky")
PCA, KMEANS = KernelPCA(5, kernel="rbf"), KernelKMeans(3, kernel="rbf")


@pytest.mark.parametrize("model", [ITERATIVE, PCA], ids=["ridge", "PCA"])
def test_cheap_entries_take_gigabytes_only_where_max_memory_offers_them(monkeypatch, model):
    assert keeps_tiles(monkeypatch, model, (15_000, 8))
    assert not keeps_tiles(monkeypatch, model, (43_000, 8))
    with mercer.config_context(max_memory=1e10):
        assert keeps_tiles(monkeypatch, model, (43_000, 8))


@pytest.mark.parametrize("model", [ITERATIVE, PCA, KMEANS], ids=["ridge", "PCA", "k-means"])
def test_costly_entries_are_kept_unless_few_of_them_fit(monkeypatch, model):
    assert keeps_tiles(monkeypatch, model, (30_000, 300))
    assert keeps_tiles(monkeypatch, model, (30_000, 300), free=3e9)
    assert not keeps_tiles(monkeypatch, model, (30_000, 300), free=7e8)


def test_the_time_to_write_the_tiles_counts_against_them():
    size, passes = 20_000, 10
    count = size**2 / 2
    sweep = 3 * count * rates.READ
    cost = Cost(sweep / count, 0, 0, sweep, 0)
    # Reading them alone would save just over half of this work.
    other = 1.99 * (passes - 1) * (sweep - count * rates.READ) - passes * sweep
    assert not is_worth_keeping(cost, size, passes, other, room=1e10, allowance=0)
    assert is_worth_keeping(cost, size, 10 * passes, other, room=1e10, allowance=0)


def test_entries_that_cost_little_beside_a_large_factor_are_not_kept(monkeypatch):
    assert keeps_tiles(monkeypatch, DIRECT, (5000, 500))
    assert not keeps_tiles(monkeypatch, DIRECT, (20_000, 500))
