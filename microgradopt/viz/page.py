"""A web page in one file: a picture, over the controls that step through it."""

import html
from importlib.resources import files
from string import Template

from ..files import FilePath, format_of, write_file


class Page:
    """It needs no server and no network, and shows itself in a notebook, `height` pixels high."""

    def __init__(self, kind: str, title: str, height: int, json: str, **parts: str) -> None:
        """The player, around the markup and the script of this kind of page, which reads `json`."""
        self.title, self.height = title, height
        self.html = Template(_read("player.html")).substitute(
            title=title,
            picture=Template(_read(f"{kind}.html")).substitute(parts),
            data=json.replace("<", "\\u003c"),  # so that no name can end the script
            script=_read("player.js") + _read(f"{kind}.js"),
        )

    def save(self, path: FilePath) -> None:
        format_of(path, ["html"])
        write_file(path, self.html.encode())

    def _repr_html_(self) -> str:
        """A frame of its own keeps its ids, styles and keys apart from the notebook's."""
        look = f'title="{self.title}" style="width: 100%; height: {self.height}px; border: 0"'
        return f'<iframe sandbox="allow-scripts" {look} srcdoc="{html.escape(self.html)}"></iframe>'


def _read(name: str) -> str:
    return files(__package__).joinpath("pages", name).read_text("utf-8")
