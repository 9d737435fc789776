"""What the pages share: the frame, the rows of their tables, and the packed data behind those rows."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from collections.abc import Sequence
from importlib.resources import files
from typing import Any, NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ... import __version__
from ...analysis.comparison.wording import number
from ...model.units import format_ns
from ..text import printable

#: Opening a row unpacks only this many, however large the suite.
_PANELS_PER_PACK = 25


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


class Graphic(NamedTuple):
    """A small chart in a row, drawn by the style sheet: the class of that name reads these positions, in percent."""

    kind: str
    positions: dict[str, float]


class Line(NamedTuple):
    """A row of a table. The script draws the rows of an opened test from these same fields."""

    name: str
    note: str
    cells: Sequence[Cell]
    badge: Badge | None = None
    graphic: Graphic | None = None


def anchor(test_id: str) -> str:
    """The same in every report, so that a link outlives the run."""
    return "t-" + hashlib.sha256(test_id.encode(errors="backslashreplace")).hexdigest()[:12]


def duration(ns: float | None) -> Cell:
    return Cell() if ns is None else Cell(format_ns(ns), key=round(ns))


def count(value: float) -> Cell:
    return Cell(number(value), key=value)


def share(fraction: float) -> Cell:
    return Cell(f"{fraction:.1%}", key=round(fraction, 5))


def bar(fraction: float) -> Graphic:
    return Graphic("bar", {"share": round(100 * fraction, 1)})


def render(template: str, *, scripts: Sequence[str], panels: Sequence[Any], **values: Any) -> str:
    """Fill a template. `panels` is what opens under each row of its main table.

    The page's policy lets only these scripts run, and nothing be fetched.
    """
    environment = Environment(
        loader=PackageLoader(__name__.rpartition(".")[0], "assets"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_visible,
    )
    environment.globals |= {"anchor": anchor, "packed": _packed}
    script = "\n".join(map(_asset, ("page.js", *scripts)))
    return environment.get_template(template).render(
        style=Markup(_asset("page.css")),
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


def _asset(name: str) -> str:
    return (files(__name__.rpartition(".")[0]) / "assets" / name).read_text(encoding="utf-8")
