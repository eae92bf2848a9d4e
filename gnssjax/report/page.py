"""The frame of every page: one HTML file that needs nothing else, with no scripts. All text is escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

import jinja2
from matplotlib.figure import Figure

from gnssjax.io.files import PathLike, atomic_path
from gnssjax.report import figures

_DPI = 130  # sharper than the page shows, for dense screens


@dataclass(frozen=True)
class Verdict:
    """The box that opens a page."""

    tone: Literal["good", "fair", "poor"]
    headline: str
    points: Sequence[str] = ()


@dataclass(frozen=True)
class Image:
    """A figure, already drawn. Make one with `embed`."""

    kind: ClassVar[str] = "image"
    source: str
    name: str  # for readers who cannot see it
    caption: str
    width_percent: float


@dataclass(frozen=True)
class Bar:
    """A table cell that shows parts of a whole, as (colour, share)."""

    kind: ClassVar[str] = "bar"
    parts: Sequence[tuple[str, float]]


@dataclass(frozen=True)
class Flagged:
    """A table cell whose text needs attention."""

    kind: ClassVar[str] = "flagged"
    text: str


@dataclass(frozen=True)
class Table:
    """Rows of cells by heading. Headings that begin alike, up to ": ", share that beginning."""

    kind: ClassVar[str] = "table"
    rows: Sequence[Mapping[str, str | Bar | Flagged]]
    caption: str = ""

    @property
    def headings(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for heading in self.rows[0]:
            group, _, name = heading.partition(": ")
            groups.setdefault(group, []).append(name)
        return groups


@dataclass(frozen=True)
class Command:
    """A line for the reader to run."""

    kind: ClassVar[str] = "command"
    line: str
    caption: str


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, images and tables. A section inside another is folded until it is clicked."""

    kind: ClassVar[str] = "section"
    title: str
    blocks: Sequence["str | Image | Table | Command | Section"] = ()
    note: str = ""  # beside the heading


def embed(figure: Figure, name: str, caption: str = "") -> Image:
    source = "data:image/png;base64," + b64encode(figures.png(figure, _DPI)).decode()
    return Image(source, name, caption, round(min(100 * figure.get_figwidth() / figures.WIDTH, 100), 1))


def write_page(path: PathLike, title: str, subtitle: str, verdict: Verdict, sections: Sequence[Section]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gnssjax.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = environment.get_template("page.html")
    with atomic_path(path) as scratch:
        scratch.write_text(page.render(title=title, subtitle=subtitle, verdict=verdict, sections=sections), "utf-8")
