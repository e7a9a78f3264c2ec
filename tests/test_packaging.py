"""The installed package beside other libraries that bring their own OpenMP runtime."""

import importlib.util
import subprocess
import sys

import pytest

import mercer
from mercer._engine import driver

PRELUDE = """
import numpy as np
from scipy.spatial.distance import cdist
X = np.random.default_rng(0).normal(size=(600, 200))
squares = cdist(X, X, "sqeuclidean")
"""
USES = {
    "mercer": """
import mercer
with mercer.config_context(n_threads=2):
    assert abs(mercer.gram(X, kernel="rbf") - np.exp(-squares / 200)).max() < 1e-12
assert np.float64(1e-308) / 1e4 > 0, "subnormals are flushed to zero"
""",
    "sklearn": """
from sklearn.metrics import pairwise_distances_argmin
assert (pairwise_distances_argmin(X, X[:300]) == squares[:, :300].argmin(axis=1)).all()
""",
    "torch": """
import torch
assert np.allclose(torch.from_numpy(squares).sqrt().numpy() ** 2, squares)
""",
}


@pytest.mark.parametrize("other", ["sklearn", "torch"])
@pytest.mark.parametrize("order", [1, -1], ids=["mercer first", "mercer last"])
def test_either_import_order(other, order):
    if importlib.util.find_spec(other) is None:
        pytest.skip(f"{other} is not installed")
    turns = "".join([USES["mercer"], USES[other]][::order])
    subprocess.run([sys.executable, "-c", PRELUDE + 2 * turns], check=True, timeout=300)


def test_a_build_says_whether_it_has_openmp(capsys):
    mercer.show_config()
    said = capsys.readouterr().out
    assert ("OpenMP: yes" if driver.has_openmp else "OpenMP: no") in said
    assert driver.has_openmp or "threads: 1\n" in said
