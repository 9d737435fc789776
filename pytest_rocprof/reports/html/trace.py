"""The page of a trace: where its time went."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ...analysis.comparison.wording import number
from ...analysis.summary.overview import KernelRow, Summary
from ...analysis.summary.passes import main_pass
from ...model.names import shorten
from ...model.trace import Trace
from ...model.units import format_bytes, format_ns, plural
from ..text import printable
from . import page
from .page import Cell, Line
from .timeline import timeline

_KERNELS_SHOWN, _GAPS_SHOWN, _NAME_WIDTH = 1000, 5, 90


def render(summary: Summary, traces: Sequence[Trace], name: str) -> str:
    main = main_pass(traces)
    short = {
        full: printable(text) for full, text in shorten((row.name for row in summary.kernels), _NAME_WIDTH).items()
    }
    shown = summary.kernels[:_KERNELS_SHOWN]
    lanes = timeline(main, {row.name: (short[row.name], row.group) for row in summary.kernels})
    devices = dict.fromkeys(gpu.description for gpu in summary.gpus if gpu.description)
    return page.render(
        "trace.html",
        scripts=("tables.js", "timeline.js"),
        panels=[_panel(row) for row in shown],
        title=f"Where the time went in {name}",
        source="; ".join([*devices, plural(summary.processes, "process")]),
        summary=summary,
        tiles=_tiles(summary),
        timeline=lanes,
        legend=sorted({kind for _, kind in lanes["names"]}) if lanes else [],
        groups=_groups(summary),
        gpus=_gpus(summary, main),
        gaps=_gaps(summary, short),
        copies=_copies(summary),
        kernels=[(row.name, _kernel(row, short[row.name])) for row in shown],
    )


def _tiles(summary: Summary) -> list[tuple[str, str]]:
    tiles = [("Kernel time", "not recorded" if summary.total_ns is None else format_ns(summary.total_ns))]
    tiles += [("Dispatches", f"{summary.calls:,}"), ("Kernels", f"{len(summary.kernels):,}")]
    if span_ns := sum(gpu.span_ns for gpu in summary.gpus):
        tiles.append(("GPU busy", f"{sum(gpu.busy_ns for gpu in summary.gpus) / span_ns:.1%}"))
    if summary.groups:
        largest = max(summary.groups, key=lambda group: group.share)
        tiles.append(("Largest group", f"{largest.name}, {largest.share:.0%}"))
    return tiles


def _kernel(row: KernelRow, label: str) -> Line:
    times = row.durations
    cells = [page.count(times.calls), *map(page.duration, (times.total_ns, times.p50_ns, times.p95_ns, times.p99_ns))]
    cells.append(Cell() if row.share is None else page.share(row.share))
    graphic = None if row.share is None else page.bar(row.share)
    return Line(label, ", ".join(filter(None, [row.group, row.bound])), cells, graphic=graphic)


def _panel(row: KernelRow) -> dict[str, object]:
    extremes = {"mean": row.durations.mean_ns, "longest": row.durations.max_ns}
    times = [[name, format_ns(ns)] for name, ns in extremes.items() if ns is not None]
    counters = [[printable(name), number(counter.mean)] for name, counter in row.counters.items()]
    tables = [[header, *body] for header, body in ((["Launch", ""], times), (["Counter", "mean"], counters)) if body]
    return {"about": printable(row.name), "tables": tables, "rows": []}


def _groups(summary: Summary) -> list[Line]:
    return [
        Line(
            group.name,
            plural(group.kernels, "kernel"),
            [page.count(group.calls), page.duration(group.total_ns), page.share(group.gain), page.share(group.share)],
            graphic=page.bar(group.share),
        )
        for group in summary.groups
    ]


def _gpus(summary: Summary, traces: Sequence[Trace]) -> list[Line]:
    numbers = {(trace.source, trace.pid): position for position, trace in enumerate(traces, 1)}
    lines = []
    for gpu in summary.gpus:
        name = "GPU" if gpu.device is None else f"GPU {gpu.device}"
        name = f"P{numbers[gpu.source, gpu.pid]} {name}" if len(traces) > 1 else name
        note = ", ".join(filter(None, [gpu.description, f"process {gpu.pid}" if gpu.pid else ""]))
        cells = [*map(page.duration, (gpu.span_ns, gpu.overlap_ns, gpu.busy_ns)), page.share(gpu.busy_share)]
        lines.append(Line(name, note, cells, graphic=page.bar(gpu.busy_share)))
    return lines


def _gaps(summary: Summary, short: Mapping[str, str]) -> list[Line]:
    gaps = sorted(((gap, gpu) for gpu in summary.gpus for gap in gpu.gaps), key=lambda pair: -pair[0].length_ns)
    return [
        Line(
            f"after {short[gap.after]}",
            f"before {short[gap.before]}",
            [page.duration(gap.offset_ns), page.duration(gap.length_ns), page.share(gap.length_ns / gpu.span_ns)],
            graphic=page.bar(gap.length_ns / gpu.span_ns),
        )
        for gap, gpu in gaps[:_GAPS_SHOWN]
    ]


def _copies(summary: Summary) -> list[Line]:
    whole_ns = sum(copies.total_ns for copies in summary.copies) or 1
    lines = []
    for copies in summary.copies:
        size = Cell(format_bytes(copies.size_bytes), key=copies.size_bytes) if copies.size_bytes else Cell()
        rate = Cell(f"{copies.gb_per_s:,.2f}", key=copies.gb_per_s) if copies.gb_per_s else Cell()
        cells = [page.count(copies.calls), size, rate, page.duration(copies.total_ns)]
        lines.append(Line(copies.direction, "", cells, graphic=page.bar(copies.total_ns / whole_ns)))
    return lines
