"""Tables for the benchmarks: real ones from a folder, or generated ones of the same shape."""

import functools
import gzip
import warnings
from pathlib import Path

import numpy as np
from sklearn.datasets import make_classification, make_friedman1
from sklearn.preprocessing import scale

# Rows, features, and classes if it has any.
SHAPES = {
    "california": (20_640, 8, None),
    "kin40k": (40_000, 8, None),
    "diamonds": (53_940, 9, None),
    "flights": (319_809, 10, None),
    "letter": (20_000, 16, 26),
    "shuttle": (58_000, 9, 7),
    "fashion": (70_000, 784, 10),
}
KEEP_ORDER = {"letter", "shuttle", "fashion"}  # their first rows are the usual training set
FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


class Datasets:
    def __init__(self, folder):
        self.folder = folder
        self.table = functools.cache(self._table)

    def _table(self, name):
        """Standardised X, and y, which is standardised too for a regression."""
        X, y = self._read(name) or self._generate(name)
        if name not in KEEP_ORDER:
            order = np.random.default_rng(0).permutation(len(X))
            X, y = X[order], scale(y[order].astype(float))
        return np.ascontiguousarray(scale(X.astype(float))), y

    def is_real(self, name):
        if name == "fashion":
            return FASHION.exists()
        return self.folder is not None and (self.folder / "tables" / f"{name}.npz").exists()

    def _read(self, name):
        if not self.is_real(name):
            return None
        if name == "fashion":
            return _fashion("images-idx3", 16).reshape(-1, 784), _fashion("labels-idx1", 8)
        with np.load(self.folder / "tables" / f"{name}.npz") as table:
            return table["X"], table["y"]

    def _generate(self, name):
        warnings.warn(f"Generated data stands in for {name}.", stacklevel=1)
        rows, features, classes = SHAPES[name]
        if classes is None:
            return make_friedman1(rows, features, noise=1, random_state=0)
        return make_classification(
            rows, features, n_informative=7, n_classes=classes, class_sep=2, random_state=0
        )


def _fashion(kind, header):
    files = [FASHION / f"{part}-{kind}-ubyte.gz" for part in ("train", "t10k")]
    parts = [np.frombuffer(gzip.decompress(f.read_bytes()), np.uint8, offset=header) for f in files]
    return np.concatenate(parts)
