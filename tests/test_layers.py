"""Imports go down only, between the folders and inside them."""

import graphlib
import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src" / "mercer"
# For each folder, its parts from the bottom up. `*` stands for the modules that are not named.
LAYERS = {
    "": [
        "_types",
        "_engine",
        "_runtime",
        "_data",
        "_formula",
        "kernels",
        "_matrix",
        "_linalg",
        "_models",
        "_api",
        "cython_api estimators geometry testing",
        "_migration",
        "__init__",
    ],
    "_engine": ["simd", "*", "sources", "jobs"],
    "kernels": ["_base _domains _tuning", "_algebra", "_vectors _structured _custom", "*"],
    "_matrix": ["*", "dask"],
    "_linalg": ["solver", "dense", "costs", "precondition", "iterative", "plan", "system"],
    "_models": ["ridge perceptron_steps", "discriminant kmeans pca perceptron"],
}
IMPORT = re.compile(r"^(\s*)from mercer([\w.]*) c?import (\([^)]*\)|.*)", re.MULTILINE)
FILES = sorted(path for path in SOURCE.rglob("*.p*") if path.suffix in (".py", ".pyx", ".pxd"))


def name_of(path):
    return path.relative_to(SOURCE).with_suffix("").parts


MODULES = set(map(name_of, FILES))


def imports(path):
    """The modules that it imports, but for a class that builds its own subclasses on use."""
    for indent, package, names in IMPORT.findall(path.read_text(encoding="utf-8")):
        parts = tuple(package.split(".")[1:])
        for name in re.findall(r"(\w+)(?: as \w+)?", names.split("#")[0]):
            options = [(*parts, name), (*parts, name, "__init__"), parts, (*parts, "__init__")]
            module = next(option for option in options if option in MODULES)
            if not (indent.strip("\n") and module == ("kernels", "__init__")):
                yield module


def level(folder, part):
    layers = [layer.split() for layer in LAYERS[folder]]
    named = [k for k, layer in enumerate(layers) if part in layer]
    return named[0] if named else layers.index(["*"])


def goes_down(importer, imported):
    depth = next(
        (k for k, (a, b) in enumerate(zip(importer, imported, strict=False)) if a != b), None
    )
    if depth is None or (folder := "/".join(importer[:depth])) not in LAYERS:
        return True
    upper, lower = level(folder, importer[depth]), level(folder, imported[depth])
    are_plain_modules = len(importer) == len(imported) == depth + 1
    return lower < upper or (lower == upper and are_plain_modules and depth > 0)


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.relative_to(SOURCE).as_posix())
def test_imports_go_down(path):
    assert [module for module in imports(path) if not goes_down(name_of(path), module)] == []


def test_the_rule_can_fail():
    assert goes_down(("_linalg", "system"), ("_linalg", "dense", "solvers"))
    assert not goes_down(("_linalg", "dense", "solvers"), ("_linalg", "system"))
    assert not goes_down(("kernels", "_vectors", "dot"), ("kernels", "_structured", "base"))
    assert not goes_down(("_matrix", "gram"), ("_linalg", "plan"))
    assert ("_matrix", "operator") in imports(SOURCE / "_linalg" / "solver.py")


def test_no_modules_import_each_other():
    graph = {module: set() for module in MODULES}
    for path in FILES:
        graph[name_of(path)] |= set(imports(path)) - {name_of(path)}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


@pytest.mark.parametrize("folder", ["_linalg", "_models", "estimators", "geometry"])
def test_nothing_above_the_matrices_knows_the_engine(folder):
    for path in (path for path in FILES if name_of(path)[0] == folder):
        assert [module for module in imports(path) if module[0] == "_engine"] == [], path
        assert not re.search(r"\.source\b", path.read_text(encoding="utf-8")), path


def test_solvers_know_no_kernels_or_samples():
    modules = {m for path in FILES if name_of(path)[0] == "_linalg" for m in imports(path)}
    assert {module[0] for module in modules} == {"_linalg", "_matrix", "_runtime", "_types"}
    assert ("_matrix", "gram") not in modules


def test_one_file_starts_threads():
    sources = [path for path in SOURCE.rglob("*.*") if path.suffix in (".pyx", ".hpp", ".cpp")]
    starts = re.compile(r"pragma omp|prange|cython\.parallel")
    assert [path.name for path in sources if starts.search(path.read_text())] == ["team.hpp"]
