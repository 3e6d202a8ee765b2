"""From a graph's DOT text to a picture, with or without a Graphviz program on the machine."""

from importlib.util import find_spec
from pathlib import Path
from shutil import which
from typing import Any, Self

import graphviz

from ..files import FilePath, format_of, write_file

FORMATS = ("svg", "png", "pdf", "dot", "gv")
SHARP_UP_TO = 200  # tables, about 50 nodes; a larger graph's PNG is coarser, or it would be huge


class Drawing(graphviz.Digraph):  # type: ignore[misc]
    """A Digraph whose `pipe`, `render` and inline display use the Graphviz inside pygraphviz."""

    def write(self, path: FilePath | None) -> Self:
        """Write SVG, PNG, PDF or DOT, as the file's ending says, if there is a path."""
        if path is not None:
            format = format_of(path, FORMATS)
            write_file(path, self.source.encode() if format in ("dot", "gv") else self.pipe(format))
        return self

    def pipe(self, format: str | None = None, *args: Any, **options: Any) -> Any:
        """The picture as bytes or, given an `encoding`, as text."""
        if _uses_program():
            return super().pipe(format, *args, **options)
        import pygraphviz

        format = format or self.format
        graph = pygraphviz.AGraph(string=self.source)
        if format == "png" and not graph.graph_attr.get("dpi"):
            graph.graph_attr["dpi"] = 144 if self.source.count("<table") <= SHARP_UP_TO else 72
        picture = graph.draw(format=format, prog=options.get("engine") or self.engine)
        return picture.decode(options["encoding"]) if options.get("encoding") else picture

    def render(self, filename: FilePath | None = None, *args: Any, **given: Any) -> Any:
        """Save the DOT text, and the picture beside it or at `outfile`. `view` calls this too."""
        if _uses_program():
            return super().render(filename, *args, **given)
        given |= zip(("directory", "view", "cleanup", "format"), args)
        directory = given.get("directory") or self.directory
        outfile = given.get("outfile") and Path(directory, given["outfile"]).absolute()
        format = given.get("format") or (outfile.suffix[1:].lower() if outfile else self.format)
        source = self.save(
            filename or (outfile and outfile.with_suffix(".gv")), directory=directory
        )
        path = outfile or Path(f"{source}.{format}")
        if given.get("raise_if_result_exists") and path.exists():
            raise graphviz.FileExistsError(f"output file exists: {str(path)!r}")
        write_file(path, self.pipe(format, engine=given.get("engine")))
        if given.get("cleanup"):
            Path(source).unlink()
        if given.get("view") or given.get("quiet_view"):
            graphviz.view(path)
        return str(path)


def _uses_program() -> bool:
    if find_spec("pygraphviz") is not None:
        return False
    if which("dot") is None:
        raise ImportError(
            "rendering a graph needs Graphviz: pip install 'pygraphviz>=2', which carries it, "
            "or install the `dot` program. A .dot file can be written without either"
        )
    return True
