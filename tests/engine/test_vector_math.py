"""The ULP bounds that _simd/math.hpp states, on each instruction set."""

import mpmath
import numpy as np
import pytest

from mercer._engine.simd.loops import Op
from mercer._engine.source import Stored
from mercer._engine.sources.formula import Formula
from mercer._engine.sources.program import Program
from mercer._runtime import sweeps

pytestmark = pytest.mark.usefixtures("isa")


def evaluate(op, x):
    program = Program([(op, -1, None, 1, 0, 0, 0)], 1, x.itemsize)
    source = Formula(program, (Stored(x[None], x.itemsize),), False, op)
    return sweeps.entries(source, x.dtype)[0]


def worst_ulps(op, function, x):
    actual = evaluate(op, x)
    with mpmath.workprec(100):
        errors = [
            abs(float(value) - (exact := function(mpmath.mpf(float(argument)))))
            / float(np.spacing(x.dtype.type(abs(exact))))
            for argument, value in zip(x, actual, strict=True)
        ]
    return max(errors)


def spread(rng, low, high, dtype):
    """Uniform in the range, and geometric towards 0."""
    uniform = rng.uniform(low, high, 1001)
    return np.concatenate([uniform, uniform * 10 ** rng.uniform(-20, 0, 1001)]).astype(dtype)


def test_decay(rng, dtype):
    x = spread(rng, np.finfo(dtype).minexp + 1, 0, dtype)
    assert worst_ulps(Op.DECAY2, lambda t: 2**t, x) <= 2


def test_decay_gives_one_at_zero_and_no_subnormal(dtype):
    least = np.finfo(dtype).minexp
    x = np.array([0, least - 0.2, least - 5, -1e6, -1e30, -np.inf], dtype)
    assert evaluate(Op.DECAY2, x).tolist() == [1, 0, 0, 0, 0, 0]


def test_exp2_down_to_subnormals(rng, dtype):
    info = np.finfo(dtype)
    x = spread(rng, info.minexp - 80, info.maxexp - 0.01, dtype)
    assert worst_ulps(Op.EXP2, lambda t: 2**t, x) <= 2


@pytest.mark.parametrize("argument", [1024, 1e30, np.inf, np.nan])
def test_exp2_does_not_hide_overflow(dtype, argument):
    with pytest.raises(ValueError, match="overflows"):
        evaluate(Op.EXP2, np.array([argument], dtype))


def test_tanh(rng, dtype):
    assert worst_ulps(Op.TANH, mpmath.tanh, spread(rng, -25, 25, dtype)) <= 5
    assert evaluate(Op.TANH, np.array([-np.inf, 0, 1e30], dtype)).tolist() == [-1, 0, 1]


def test_log(rng):
    x = np.concatenate([10 ** rng.uniform(-323, 308, 1000), 1 + spread(rng, -0.6, 1.1, float)])
    assert worst_ulps(Op.LOG, mpmath.log, x) <= 3


def test_log1p(rng):
    x = np.concatenate([10 ** rng.uniform(-300, 300, 1000), spread(rng, 0, 3, float)])
    assert worst_ulps(Op.LOG1P, mpmath.log1p, x) <= 4


def test_sinpi(rng):
    x = np.concatenate([spread(rng, -4, 4, float), spread(rng, -1e12, 1e12, float)])
    assert worst_ulps(Op.SINPI, mpmath.sinpi, x) <= 3


def test_a_value_does_not_depend_on_its_place(dtype):
    assert len(set(evaluate(Op.DECAY2, np.full(1031, -0.7, dtype)))) == 1
