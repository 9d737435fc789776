"""Pieces of the sentences in a verdict."""

from __future__ import annotations

from collections.abc import Iterable

from ...model.names import shorten
from .values import Series


def subject(series: Series) -> str:
    if series.kind == "total":
        return "the total"
    return f"the {series.name} copy" if series.kind == "copy" else listing([series.name])


def listing(kernel_names: Iterable[str], most: int = 3) -> str:
    names = sorted(shorten(kernel_names).values())
    if len(names) > most:
        return f"{', '.join(names[:most])} and {len(names) - most:,} more"
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def moved(what: str, before: float, after: float, texts: tuple[str, str] | None = None) -> str:
    """As "VGPRs rose from 4 to 16"."""
    old, new = texts or (number(before), number(after))
    return f"{what} {'rose' if after > before else 'fell'} from {old} to {new}"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def percent(fraction: float) -> str:
    """A threshold as it was written, or an estimate to one decimal."""
    return f"{round(fraction * 100, 2 if fraction < 0.01 else 1):g}%"
