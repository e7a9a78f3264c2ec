"""The contract on random shapes, offsets, scales, duplicates, precisions and layouts."""

import gc

import numpy as np
import oracles
import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from test_gram import FORMS

import mercer
from mercer import kernels

SIZES = st.sampled_from([1, 2, 3, 7, 15, 16, 17, 47, 95, 96, 97, 130, 255, 257])


@st.composite
def problems(draw):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    dtype = draw(st.sampled_from([np.float32, np.float64]))
    features = draw(st.sampled_from([1, 2, 9, 31, 33, 129]))
    scale = 10.0 ** draw(st.integers(-12, 12))
    offset = scale * draw(st.sampled_from([0, 1, 1e3, 1e9]))
    pool = offset + scale * rng.random((draw(SIZES), features))
    pool *= rng.random(pool.shape) < draw(st.sampled_from([0, 0.1, 0.9, 1, 1]))
    X, Y = (pool[rng.integers(len(pool), size=draw(SIZES))].astype(dtype) for _ in range(2))
    name = draw(st.sampled_from(list(oracles.basic_kernels(1))))
    power = 1 if name in ("exponential", "laplacian", "chi2") else 2
    size = scale + offset * (name == "polynomial")
    kernel, oracle = oracles.basic_kernels(size**-power / features)[name]
    return kernel, oracle, X, draw(st.sampled_from([None, Y]))


@settings(max_examples=120)
@given(problems(), st.sampled_from(sorted(FORMS)))
def test_entries_and_products(problem, form):
    kernel, oracle, X, Y = problem
    exact = oracle(X, X if Y is None else Y)
    if abs(exact).max() > np.finfo(X.dtype).max:
        with pytest.raises(ValueError, match="overflows"):
            kernel(X, Y)
        return
    oracles.assert_meets_contract(kernel, oracle, X, Y)
    bound = 2 * oracles.TOLERANCE[X.dtype] * max(abs(exact).max(), *(kernel.diag(X)))
    operator = mercer.GramOperator(FORMS[form](X), None if Y is None else FORMS[form](Y), kernel)
    assert abs(operator.toarray() - exact).max() <= bound
    weights = np.full(exact.shape[1], 1 / exact.shape[1], X.dtype)
    assert abs(operator @ weights - exact @ weights).max() <= bound


def test_ten_thousand_calls_leak_nothing(rng):
    X = rng.random((40, 3))
    composite = kernels.Gaussian() + kernels.Linear().normalized()
    failing = [kernels.Polynomial(1.5, coef0=-9), kernels.Custom(lambda A, B: 1 / 0)]

    def resident_after(rounds):
        for _ in range(rounds):
            composite(X)
            mercer.GramOperator(X, kernel="rbf") @ X
            mercer.center(kernels.Spectrum(2)(["abc", "abd"]))
            for kernel in failing:
                try:
                    kernel(X)
                except (ValueError, ZeroDivisionError):
                    continue
                pytest.fail(f"{kernel} should have failed")
        gc.collect()
        return psutil.Process().memory_info().rss, len(gc.get_objects())

    (memory, objects), (later_memory, later_objects) = resident_after(200), resident_after(2000)
    assert later_objects - objects < 500
    assert later_memory - memory < 2e6
