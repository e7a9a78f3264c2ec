import signal

import numpy as np
import pytest
from hypothesis import settings

from mercer._core import simd
from mercer.kernels import _metrics

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A job in the background inherits an ignored SIGINT, which would hang the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=simd.available_isas)
def isa(request):
    """Runs the test on each instruction set of this CPU."""
    before = simd.isa
    simd.use_isa(request.param)
    yield request.param
    simd.use_isa(before)


@pytest.fixture(params=[np.float64, np.float32], ids=["float64", "float32"])
def dtype(request):
    return request.param


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=["direct", "blas"])
def path(request, monkeypatch):
    """Sends small inputs the way that large ones go, the probe for clusters being blind."""
    monkeypatch.setattr(_metrics, "BLAS_WORK", 0 if request.param == "blas" else np.inf)
    monkeypatch.setattr(_metrics, "BLAS_PAIRS", 0)
    for by_isa in _metrics.BLAS_FEATURES.values():
        for name in by_isa:
            monkeypatch.setitem(by_isa, name, 1)
    monkeypatch.setattr(_metrics, "guard_ratio", lambda _: -1)
