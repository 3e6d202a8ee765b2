import os
import subprocess
import sys

import pytest

import microgradopt as mg
from microgradopt.viz import rendering

from .drawings import (
    small_net_loss,
    variable,
)

STARTS = {"svg": b"<?xml", "PNG": b"\x89PNG", "pdf": b"%PDF", "dot": b"digraph"}


@pytest.mark.parametrize("ending", STARTS)
def test_each_format_is_written_with_no_program_on_the_path(ending, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = tmp_path / f"图 1.{ending}"
    mg.draw(small_net_loss()[1], path, direction="right")
    assert path.read_bytes().startswith(STARTS[ending])
    assert list(tmp_path.iterdir()) == [path]


def test_the_digraph_shows_inline_and_renders_with_no_program(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    drawing = mg.draw(variable(1.0) * 2)
    assert "<svg" in drawing._repr_mimebundle_()["image/svg+xml"]
    drawing.copy().render(tmp_path / "a", format="png", cleanup=True)
    drawing.render(outfile=tmp_path / "b.svg", cleanup=True)
    assert sorted(os.listdir(tmp_path)) == ["a.png", "b.svg"]
    assert (tmp_path / "a.png").read_bytes().startswith(STARTS["PNG"])


def test_without_any_graphviz_dot_works_and_an_old_file_survives(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr(rendering, "find_spec", lambda name: None)
    y, old = variable(1.0) * 2, tmp_path / "graph.svg"
    mg.draw(y, tmp_path / "graph.dot")
    assert (tmp_path / "graph.dot").read_text("utf-8") == mg.draw(y).source
    old.write_text("mine")
    with pytest.raises(ImportError, match="pip install 'pygraphviz"):
        mg.draw(y, old)
    assert old.read_text() == "mine"


def test_drawing_imports_no_extra_until_it_renders():
    code = (
        "import sys, microgradopt as mg; mg.draw(mg.Tensor(1.0, True) * 2).source; mg.race; "
        "assert not {'matplotlib', 'pygraphviz'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
