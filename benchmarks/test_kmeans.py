import numpy as np
import pytest
from sklearn.metrics.pairwise import rbf_kernel

import mercer

RESTARTS = 10


def seeded_labels(K, k, rng):
    """Greedy k-means++ for a kernel whose diagonal is 1."""
    seeds = [rng.integers(len(K))]
    closest = 2 - 2 * K[seeds[0]]
    for _ in range(k - 1):
        trials = rng.choice(len(K), 2 + int(np.log(k)), p=closest / closest.sum())
        options = np.minimum(closest, np.maximum(2 - 2 * K[trials], 0))
        best = options.sum(axis=1).argmin()
        seeds.append(trials[best])
        closest = options[best]
    return K[seeds].argmax(axis=0)


def lloyd(K, k, rng, incremental):
    labels, indicators = seeded_labels(K, k, rng), np.eye(k)
    sums = indicators[labels].T @ K
    for _ in range(300):
        sizes = np.bincount(labels, minlength=k)
        norms = np.bincount(labels, sums[labels, np.arange(len(K))], k) / sizes**2
        squares = 1 - 2 * sums / sizes[:, None] + norms[:, None]
        before, labels = labels, squares.argmin(axis=0)
        (moved,) = (labels != before).nonzero()
        if not len(moved):
            break
        if incremental:
            sums += (indicators[labels[moved]] - indicators[before[moved]]).T @ K[moved]
        else:
            sums = indicators[labels].T @ K
    return squares.min(axis=0).sum(), labels


def objective(X, labels, gamma):
    """From each cluster's own kernel values, a band at a time."""
    total = 0
    for members in (X[labels == label] for label in np.unique(labels)):
        bands = np.array_split(members, len(members) // 1000 + 1)
        similarity = sum(rbf_kernel(band, members, gamma).sum() for band in bands)
        total += len(members) - similarity / len(members)
    return total


@pytest.mark.parametrize("contender", ["mercer", "NumPy", "NumPy updating moved rows"])
def test_letter(measure, contender, datasets):
    X, k, gamma = datasets.table("letter")[0][:16_000], 26, 1 / 16
    title, goal = "k-means, 16,000 of letter, 26 clusters, 10 restarts", "5x NumPy"
    rng = np.random.default_rng(0)
    if contender == "mercer":
        model = mercer.KernelKMeans(k, gamma=gamma, n_init=RESTARTS, random_state=0)
        measure(title, lambda: model.fit(X), goal)
        inertia, labels = model.inertia_, model.labels_
    elif contender == "NumPy":
        K = rbf_kernel(X, gamma=gamma)
        inertia, labels = measure(
            title, lambda: lloyd(K, k, rng, False), goal, rounds=1, scale=RESTARTS
        )
        measure.note("one restart times 10, without its Gram matrix")
    else:

        def restarts():
            K = rbf_kernel(X, gamma=gamma)
            return min((lloyd(K, k, rng, True) for _ in range(RESTARTS)), key=lambda run: run[0])

        inertia, labels = measure(title, restarts, goal, rounds=1)
    assert inertia == pytest.approx(objective(X, labels, gamma), rel=1e-9)
    measure.note(f"objective {inertia:.1f}")


@pytest.mark.parametrize("contender", ["mercer"])
def test_shuttle(measure, contender, datasets):
    X = datasets.table("shuttle")[0]
    model = mercer.KernelKMeans(7, gamma=1 / 9, n_init=RESTARTS, random_state=0)
    title = "k-means, all 58,000 of shuttle, 7 clusters, 10 restarts, max_memory 1.5 GB"
    with mercer.config_context(max_memory=1.5e9):
        measure(title, lambda: model.fit(X), "under 2 GB", rounds=1)
    assert model.inertia_ == pytest.approx(objective(X, model.labels_, 1 / 9), rel=1e-9)
