"""The code in the README and the manual runs, and their links lead somewhere."""

import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
CODE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)


def read(page):
    return page.read_text(encoding="utf-8")


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if CODE.search(read(p))], ids=lambda p: p.name)
def test_code_runs(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(CODE.findall(read(page))), encoding="utf-8")
    runpy.run_path(script, run_name="__main__")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`.*?`", "", read(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!http)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_quickstart(capsys):
    runpy.run_path(ROOT / "docs/examples/quickstart.py")
    accuracies = re.findall(r"accuracy ([\d.]+)%", capsys.readouterr().out)
    assert [float(accuracy) > 97 for accuracy in accuracies] == [True, True]


def test_pictures(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["pictures.py", str(tmp_path)])
    runpy.run_path(ROOT / "docs/examples/pictures.py")
    assert {path.stem for path in tmp_path.glob("*.png")} == {"regions", "ridge", "rings"}


def test_the_reference_is_current(capsys):
    runpy.run_path(ROOT / "ci/build_reference.py")
    assert capsys.readouterr().out == read(ROOT / "docs/reference.md")
