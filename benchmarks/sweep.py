"""The whole API, on shapes and forms of input that the other benchmarks do not have."""

import time

import numpy as np
import pytest
from sweep_cases import CASES

SECONDS_EACH = 0.4
MOST_DENSE_ROWS = 7_500


def corner(result):
    values = np.atleast_1d(result)
    return values[(slice(200),) * values.ndim].copy()


@pytest.fixture(scope="module")
def our_corners():
    return {}


@pytest.mark.filterwarnings("ignore:Singular matrix")
@pytest.mark.parametrize("contender", ["mercer", "peer"])
@pytest.mark.parametrize("case", CASES, ids=[case.title for case in CASES])
def test_sweep(measure, contender, case, our_corners):
    ours = contender == "mercer"
    n = min(case.n, MOST_DENSE_ROWS) if case.dense_peer and not ours else case.n
    call = case.make(n, ours)
    rounds = 1
    # A first call sets the rounds, and has a virtual machine's host supply the pages.
    if n < 5000 or not case.dense_peer or case.group == "gram":
        start = time.perf_counter()
        call()
        rounds = int(np.clip(SECONDS_EACH / (time.perf_counter() - start), 1, 200))
    found = corner(measure(case.title, call, rounds=rounds, scale=(case.n / n) ** 2))
    measure.summarize(case.group, case.n)
    if ours:
        our_corners[case.title] = found
        assert np.isfinite(found).all()
        return
    if n < case.n:
        measure.note(f"{n:,} rows, and the time scaled by the square")
    expected = our_corners[case.title] if n == case.n else corner(case.make(n, True)())
    np.testing.assert_allclose(found, expected, atol=case.tolerance * abs(expected).max())
