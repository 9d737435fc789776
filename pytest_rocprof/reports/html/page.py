"""What the pages share: the frame, their tables, and the compressed data behind the rows that open."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from collections.abc import Iterable, Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ... import __version__
from ...analysis.comparison.wording import number
from ...model.units import format_ns
from ..text import printable

#: Opening a row decompresses only this many panels, however large the suite.
_PANELS_PER_PACK = 25
_PACKAGE = __name__.rpartition(".")[0]
_SHARED_SCRIPTS = ("page.js", "panels.js", "rows.js", "filter.js")


class Cell(NamedTuple):
    text: str = ""
    #: A second, smaller line.
    note: str = ""
    #: What the column sorts by. Cells without it go last.
    key: float | None = None


class Badge(NamedTuple):
    #: The class that gives its colour.
    tone: str
    symbol: str
    word: str
    #: What the column sorts by: the worst is lowest.
    rank: int


class Graphic(NamedTuple):
    """A small chart in a row. The style sheet draws it: the class `kind` reads these positions, in percent."""

    kind: str
    positions: dict[str, float]


class Line(NamedTuple):
    """What a row shows. rows.js draws the rows inside an opened test from these same fields, in this order."""

    name: str
    note: str
    cells: Sequence[Cell]
    badge: Badge | None = None
    graphic: Graphic | None = None


class Item(NamedTuple):
    """A row of a table. With a panel, it opens and `anchor` is its address. Without, `anchor` is where it leads."""

    line: Line
    anchor: str = ""
    panel: dict[str, Any] | None = None


class Table(NamedTuple):
    title: str
    #: The headings of the name, of the badge if the rows have one, and of the cells.
    columns: Sequence[str]
    items: Sequence[Item]
    remark: str = ""
    #: Classes of the style sheet.
    style: str = ""
    #: The labels above the rows' charts, each with its position in percent.
    ticks: Sequence[tuple[float, str]] = ()
    #: What sweep.js plots above the table.
    plot: dict[str, Any] | None = None


def anchor(name: str, prefix: str = "t") -> str:
    """A row's address. It is the same in every report, so that a link still works for a later run."""
    return f"{prefix}-" + hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:12]


def duration(ns: float | None) -> Cell:
    return Cell() if ns is None else Cell(format_ns(ns), key=round(ns))


def count(value: float) -> Cell:
    return Cell(number(value), key=value)


def share(fraction: float) -> Cell:
    return Cell(f"{fraction:.1%}", key=round(fraction, 5))


def bar(fraction: float) -> Graphic:
    return Graphic("bar", {"share": round(100 * min(fraction, 1), 1)})


def chips(tables: Iterable[Table]) -> list[tuple[Badge, int]]:
    """How many rows have each badge. On a page with one test, they count the rows inside it."""
    items = [item for table in tables for item in table.items]
    inner = items[0].panel.get("rows") if len(items) == 1 and items[0].panel else None
    badges = [row["line"].badge for row in inner] if inner else [item.line.badge for item in items]
    return [(badge, badges.count(badge)) for badge in sorted(filter(None, set(badges)), key=lambda badge: badge.rank)]


def render(template: str, *, scripts: Sequence[str], opening: Iterable[Table], **values: Any) -> str:
    """Fill a template. `opening` is the tables whose rows open.

    The page's content security policy lets only its own script run, and nothing be fetched.
    """
    items = [item for table in opening for item in table.items]
    panels = [item.panel for item in items]
    environment = Environment(
        loader=PackageLoader(_PACKAGE),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    indexes = {item.anchor: index for index, item in enumerate(items)}
    environment.globals |= {"anchor": anchor, "packed": _packed, "panel_indexes": indexes}
    script = "\n".join(_asset("scripts", name) for name in (*_SHARED_SCRIPTS, *scripts))
    return environment.get_template(template).render(
        style=Markup(_asset("templates", "page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        panels=[_packed(panels[n : n + _PANELS_PER_PACK]) for n in range(0, len(panels), _PANELS_PER_PACK)],
        panels_per_pack=_PANELS_PER_PACK,
        version=__version__,
        **values,
    )


def _visible(value: object) -> object:
    return printable(value, lines=True) if type(value) is str else value


def _packed(data: Any) -> str:
    text = json.dumps(data, separators=(",", ":"), allow_nan=False)
    return base64.b64encode(gzip.compress(text.encode(), compresslevel=6, mtime=0)).decode()


def _asset(folder: str, name: str) -> str:
    return (files(_PACKAGE) / folder / name).read_text(encoding="utf-8")
