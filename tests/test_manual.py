"""Every code block in the manual, every example, the notebook and every docstring runs."""

import doctest
import importlib
import json
import pkgutil
import re
import runpy
from pathlib import Path

import matplotlib
import pytest

import microgradopt

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = sorted(ROOT.glob("examples/*.py"))
MODULES = [
    found.name
    for found in pkgutil.walk_packages(microgradopt.__path__, "microgradopt.")
    if not found.name.endswith("__main__")
]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_code_blocks(page):
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(blocks(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.S)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda p: p.name)
def test_example(example, capsys, tmp_path, monkeypatch):
    monkeypatch.setattr("sys.argv", [str(example)])
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out or any(tmp_path.iterdir())
    assert len(example.read_text("utf-8").splitlines()) < 60


def test_notebook():
    notebook = json.loads((ROOT / "examples" / "moons.ipynb").read_text("utf-8"))
    namespace = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), namespace)
    assert "model" in namespace


def test_docstrings():
    results = [doctest.testmod(importlib.import_module(name)) for name in MODULES]
    assert sum(result.failed for result in results) == 0 < sum(r.attempted for r in results)


def test_public_names_are_explained():
    reference = (ROOT / "docs" / "api.md").read_text("utf-8")
    rooms = [
        getattr(microgradopt, room) for room in ("nn", "optim", "second_order", "datasets", "viz")
    ]
    for room in [microgradopt, *rooms]:
        for name in room.__all__:
            assert getattr(room, name).__doc__, name
            assert re.search(rf"\b{name}\b", reference), name
