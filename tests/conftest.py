import signal

import numpy as np
import pytest
from hypothesis import settings

from mercer._engine.simd import loops
from mercer._formula import metrics
from mercer._runtime import rates

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A job in the background inherits an ignored SIGINT, which would hang the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=loops.available_isas)
def isa(request):
    """Runs the test on each instruction set of this CPU."""
    before = loops.isa
    loops.use_isa(request.param)
    yield request.param
    loops.use_isa(before)


@pytest.fixture(params=[np.float64, np.float32], ids=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["direct", "blas"])
def path(request, monkeypatch):
    """Sends small inputs the way that large ones go, the probe for clusters being blind."""
    monkeypatch.setattr(rates, "BLAS_MULTIPLICATIONS", 0 if request.param == "blas" else np.inf)
    monkeypatch.setattr(rates, "BLAS_DISTANCE_PAIRS", 0)
    for by_isa in rates.BLAS_DISTANCE_FEATURES, rates.BLAS_DOT_FEATURES:
        for name in by_isa:
            monkeypatch.setitem(by_isa, name, 1)
    monkeypatch.setattr(metrics, "guard_ratio", lambda _: -1)
