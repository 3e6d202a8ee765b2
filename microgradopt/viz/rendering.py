"""From a graph's DOT text to a picture, with or without a Graphviz program on the machine."""

from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any

import graphviz

from ..files import FilePath, format_of, write_file

FORMATS = ("svg", "png", "pdf", "dot", "gv")
SHARP_UP_TO = 50  # nodes; the PNG of a larger graph has fewer dots per inch, or it would be huge


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A Digraph whose `pipe`, `render` and inline display use the Graphviz inside pygraphviz."""

    def write(self, path: FilePath) -> None:
        """Write SVG, PNG, PDF or DOT, as the file's ending says."""
        format = format_of(path, FORMATS)
        write_file(path, self.source.encode() if format in ("dot", "gv") else self.pipe(format))

    def pipe(self, format: str | None = None, *args: Any, **options: Any) -> Any:
        """The picture as bytes or, given an `encoding`, as text."""
        if _uses_program():
            return super().pipe(format, *args, **options)
        import pygraphviz

        format = format or self.format
        graph = pygraphviz.AGraph(string=self.source)
        if format == "png" and not graph.graph_attr.get("dpi"):
            graph.graph_attr["dpi"] = 144 if len(graph) <= SHARP_UP_TO else 72
        picture = graph.draw(format=format, prog=options.get("engine") or self.engine)
        return picture.decode(options["encoding"]) if options.get("encoding") else picture

    def _render(self, engine: str, format: str, source: str, **options: Any) -> Any:
        """The step of `render` and `view` that would run the program."""
        if _uses_program():
            return super()._render(engine, format, source, **options)
        path = Path(options.get("outfile") or f"{source}.{format}")
        if options.get("raise_if_result_exists") and path.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(path)!r}")
        write_file(path, self.pipe(format, engine=engine))
        return str(path)


def _uses_program() -> bool:
    if find_spec("pygraphviz") is not None:
        return False
    if which("dot") is None:
        raise ImportError(
            "rendering a graph needs Graphviz: pip install 'microgradopt[plot]', whose pygraphviz "
            "carries it, or install the `dot` program. A .dot file can be written without either"
        )
    return True
