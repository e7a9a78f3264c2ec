"""The stored triangle of a symmetric source, and what reads from it."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from mercer._engine.simd.loops import Term
from mercer._engine.source import Callback, Stored
from mercer._engine.sources.dense import Direct
from mercer._engine.sources.triangle import GatheredTriangle, Triangle
from mercer._runtime.sweeps import entries, product


def symmetric_integers(n, rng):
    half = rng.integers(-1000, 1000, (n, n))
    return (half + half.T).astype(float)


def loaded(K, itemsize=8, side=16, max_bytes=np.inf):
    triangle = Triangle(Stored(K, 8, True), itemsize, max_bytes, side)
    product(triangle, np.ones((len(K), 1)))
    return triangle


def test_concurrent_products_agree(rng):
    # Long sums are built up in the tile itself, so two writers would spoil each other's.
    X, v = rng.normal(size=(200, 3000)), rng.normal(size=(200, 1))
    source, start = Direct(Term.SQUARED, X, X), threading.Barrier(4)
    expected = product(Triangle(source, 8, np.inf), v)

    def multiply(triangle):
        start.wait()
        return product(triangle, v)

    with ThreadPoolExecutor(4) as pool:
        for _ in range(10):
            triangle = Triangle(source, 8, np.inf)
            for result in pool.map(multiply, [triangle] * 4):
                assert_array_equal(result, expected)
            assert triangle.is_complete
            assert_array_equal(product(triangle, v), expected)


@pytest.mark.parametrize("error", [None, ValueError, KeyboardInterrupt])
def test_a_tile_has_one_writer(rng, error):
    K, v, calls = symmetric_integers(20, rng), np.ones((20, 1)), []

    def block(rows, cols):
        calls.append((rows.start, cols.start))
        if len(calls) == 1:
            # A whole product on another thread, while this one is loading its first tile.
            with ThreadPoolExecutor(1) as pool:
                assert_array_equal(pool.submit(product, triangle, v).result(), K @ v)
            assert not triangle.is_complete
            if error:
                raise error
        return K[rows, cols]

    triangle = Triangle(Callback(block, K.shape, 8, True, 1), 8, np.inf, 10)
    if error:
        with pytest.raises(error):
            product(triangle, v)
        assert not triangle.is_complete
    assert_array_equal(product(triangle, v), K @ v)
    assert triangle.is_complete
    assert sorted(calls) == [(0, 0)] * (3 if error else 2) + [(0, 10), (10, 10)]


def test_a_triangle_is_complete_when_all_is_kept_and_loaded(rng):
    K = symmetric_integers(50, rng)
    assert loaded(K).is_complete
    for triangle in Triangle(Stored(K, 8, True), 8, np.inf, 16), loaded(K, max_bytes=8000):
        assert not triangle.is_complete
        with pytest.raises(TypeError, match="complete"):
            GatheredTriangle(triangle, np.arange(3), None, False)


@pytest.mark.parametrize("itemsize", [4, 8])
def test_panels_are_views_that_outlive_the_triangle(rng, itemsize):
    K = symmetric_integers(50, rng)
    triangle = loaded(K, itemsize)
    panels = [triangle.column_panel(j) for j in range(4)]
    assert np.shares_memory(panels[1], triangle.column_panel(1))
    for j in -1, 4:
        with pytest.raises(IndexError):
            triangle.column_panel(j)
    del triangle
    loaded(-K, itemsize)  # would take the memory, had it been freed
    for j, panel in enumerate(panels):
        assert panel.itemsize == itemsize
        assert_array_equal(panel, K[: 16 * (j + 1), 16 * j : 16 * (j + 1)])


@pytest.mark.parametrize("itemsize", [4, 8])
@pytest.mark.parametrize(("n", "side"), [(1, 16), (16, 16), (50, 7), (431, 100)])
def test_gathered_entries(rng, n, side, itemsize):
    K = symmetric_integers(n, rng)
    triangle, cols = loaded(K, itemsize, side), rng.integers(n, size=211)
    for count in 0, 1, 300:
        rows = rng.integers(n, size=count)
        assert_array_equal(entries(GatheredTriangle(triangle, rows, None, False)), K[rows])
        assert_array_equal(entries(GatheredTriangle(triangle, rows, cols, False)), K[rows][:, cols])
        assert_array_equal(entries(GatheredTriangle(triangle, rows, rows, True)), K[rows][:, rows])
