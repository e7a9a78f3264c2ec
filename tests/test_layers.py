"""Imports go down only."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "mercer"
LAYERS = [
    ["_types"],
    ["_core"],
    ["_config", "_snapshot"],
    ["_execution", "_memory"],
    ["_rows"],
    ["_samples"],
    ["_sweeps"],
    ["kernels", "_centering"],
    ["_matrix"],
    ["_cluster", "_distances"],
    ["_gram", "_operator"],
    ["solvers"],
    ["cython_api", "estimators", "geometry", "testing"],
    ["__init__"],
]
LEVEL = {name: level for level, names in enumerate(LAYERS) for name in names}
FILES = sorted(path for path in SOURCE.rglob("*.p*") if path.suffix in (".py", ".pyx", ".pxd"))
IMPORT = re.compile(r"^\s*(?:from |c?import )mercer(?:\.(\w+)| c?import ([\w, ]+))", re.MULTILINE)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(SOURCE).as_posix())
def test_imports_go_down(path):
    own = path.relative_to(SOURCE).parts[0].split(".")[0]
    matches = IMPORT.findall(path.read_text(encoding="utf-8"))
    imported = {name for module, names in matches for name in (module or names).split(", ")}
    assert {name for name in imported - {own} if LEVEL[name] >= LEVEL[own]} == set()


def test_one_file_starts_threads():
    sources = [path for path in SOURCE.rglob("*.*") if path.suffix in (".pyx", ".hpp", ".cpp")]
    starts = re.compile(r"pragma omp|prange|cython\.parallel")
    assert [path.name for path in sources if starts.search(path.read_text())] == ["threads.hpp"]
