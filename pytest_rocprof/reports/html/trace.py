"""The page of a trace: where its time went."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ...analysis.bottleneck import diagnose
from ...analysis.comparison.wording import number
from ...analysis.summary import activity
from ...analysis.summary.activity import Gap, Gpu
from ...analysis.summary.durations import Durations, Named, durations_by_name
from ...analysis.summary.overview import KernelRow, Summary
from ...analysis.summary.passes import main_pass
from ...model.kernel import Kernel, Resources
from ...model.names import shorten
from ...model.trace import Trace
from ...model.units import format_bytes, format_ns, plural
from ..text import printable
from . import page, timeline
from .page import Cell, Item, Line, Table
from .panels import launch_facts

_KERNELS_SHOWN, _SHAPES_SHOWN, _GAPS_SHOWN, _NAME_WIDTH = 1000, 20, 5, 90
#: One way in which a kernel was launched, and how long those launches took.
_Launch = tuple[Kernel, Resources, Durations]


def render(summary: Summary, traces: Sequence[Trace], name: str) -> str:
    main = main_pass(traces)
    names = (row.name for row in summary.kernels)
    short = {full: printable(text) for full, text in shorten(names, _NAME_WIDTH).items()}
    lanes = timeline.timeline(main, {row.name: (short[row.name], row.group) for row in summary.kernels})
    # The summary has one entry for each GPU of each trace, in order.
    positions = [position for position, trace in enumerate(main) for _ in activity.lanes(trace)]
    origins = timeline.origins(main)
    named, gaps = [], []
    for gpu, position in zip(summary.gpus, positions, strict=True):
        label = timeline.prefix(position, main) + timeline.device_name(main[position], gpu.device)
        named.append((label, gpu))
        gaps += [(label, gpu, gap, gap.start_ns - origins[position]) for gap in gpu.gaps]
    gaps = sorted(gaps, key=lambda each: -each[2].length_ns)[:_GAPS_SHOWN]
    if lanes:
        lanes["gaps"] = [[label, at_ns, gap.length_ns] for label, _, gap, at_ns in gaps]
    hot_spots = _hot_spots(summary, main, short)
    devices = dict.fromkeys(gpu.description for gpu in summary.gpus if gpu.description)
    return page.render(
        "trace.html",
        scripts=("timeline.js",),
        opening=[hot_spots],
        title=f"Where the time went in {name}",
        source="; ".join([*devices, plural(summary.processes, "process")]),
        warnings=summary.warnings,
        tiles=_tiles(summary),
        timeline=lanes,
        legend=sorted({kind for _, kind in lanes["names"]}) if lanes else [],
        hot_spots=hot_spots,
        tables=[
            _groups(summary),
            _gpus(named, summary.processor),
            _gaps(gaps, short, summary.processor),
            _copies(summary),
        ],
    )


def _tiles(summary: Summary) -> list[tuple[str, str]]:
    tiles = [("Kernel time", "not recorded" if summary.total_ns is None else format_ns(summary.total_ns))]
    tiles += [("Dispatches", f"{summary.calls:,}"), ("Kernels", f"{len(summary.kernels):,}")]
    if span_ns := sum(gpu.span_ns for gpu in summary.gpus):
        tiles.append((f"{summary.processor} busy", f"{sum(gpu.busy_ns for gpu in summary.gpus) / span_ns:.1%}"))
    if summary.groups:
        largest = max(summary.groups, key=lambda group: group.share)
        tiles.append(("Largest group", f"{largest.name}, {largest.share:.0%}"))
    return tiles


def _hot_spots(summary: Summary, traces: Sequence[Trace], short: Mapping[str, str]) -> Table:
    launches = _launches(traces)
    items = [_kernel(row, short[row.name], launches[row.name]) for row in summary.kernels[:_KERNELS_SHOWN]]
    remark = f"The first {len(items):,} of {len(summary.kernels):,}. To list all, run: rocprof-gate summary --limit 0"
    columns = ["Kernel", "Calls", "Total", "P50", "P95", "P99", "Share"]
    return Table("Hot spots", columns, items, remark if len(items) < len(summary.kernels) else "", "capped")


def _launches(traces: Sequence[Trace]) -> dict[str, list[_Launch]]:
    """By kernel name: each of its shapes and sets of resources, the one that takes longest first."""
    keys: dict[tuple[Kernel, Resources], str] = {}
    tables = []
    for table in (trace.dispatches for trace in traces):
        resources = table.resources or [Resources()] * len(table.kernels)
        names = [keys.setdefault(pair, str(len(keys))) for pair in zip(table.kernels, resources, strict=True)]
        tables.append(Named(names, table.kernel, table.start_ns, table.end_ns))
    durations = durations_by_name(tables)
    launches = [(*pair, durations[key]) for pair, key in keys.items() if key in durations]
    by_name = defaultdict(list)
    for launch in sorted(launches, key=lambda launch: (-(launch[2].total_ns or 0), -launch[2].calls)):
        by_name[launch[0].name].append(launch)
    return by_name


def _kernel(row: KernelRow, label: str, launches: Sequence[_Launch]) -> Item:
    times = row.durations
    cells = [page.count(times.calls), *map(page.duration, (times.total_ns, times.p50_ns, times.p95_ns, times.p99_ns))]
    cells.append(Cell() if row.share is None else page.share(row.share))
    graphic = None if row.share is None else page.bar(row.share)
    shapes = len({kernel for kernel, _, _ in launches})
    limit = row.bound or ("limit not shown by its counters" if row.counters else "")
    note = ", ".join(filter(None, [row.group, f"{shapes:,} shapes pooled" if shapes > 1 else "", limit]))
    return Item(Line(label, note, cells, graphic=graphic), page.anchor(row.name), _panel(row, launches))


def _panel(row: KernelRow, launches: Sequence[_Launch]) -> dict[str, Any]:
    means = {name: counter.mean for name, counter in row.counters.items()}
    remarks = [diagnose(means).reason] if means else []
    if len(launches) > _SHAPES_SHOWN:
        remarks.append(f"These are the {_SHAPES_SHOWN} shapes that take longest, of {len(launches):,}.")
    facts = [launch_facts(kernel, resources) | _times(times) for kernel, resources, times in launches[:_SHAPES_SHOWN]]
    facts = facts or [_times(row.durations)]
    header = list(dict.fromkeys(name for each in facts for name in each))
    if len(facts) == 1:
        shapes = [["Launch", "value"], *map(list, facts[0].items())]
    else:
        shapes = [header, *([each.get(name, "") for name in header] for each in facts)]
    counters = [["Counter", "mean"], *([printable(name), number(mean)] for name, mean in means.items())]
    return {"name": printable(row.name), "remarks": remarks, "tables": [shapes, counters] if means else [shapes]}


def _times(times: Durations) -> dict[str, str]:
    values = {"P50": times.p50_ns, "P95": times.p95_ns, "mean": times.mean_ns, "longest": times.max_ns}
    return {"calls": f"{times.calls:,}"} | {name: format_ns(ns) for name, ns in values.items() if ns is not None}


def _groups(summary: Summary) -> Table:
    items = []
    for group in summary.groups:
        cells = [page.count(group.calls), page.duration(group.total_ns), *map(page.share, (group.gain, group.share))]
        items.append(Item(Line(group.name, plural(group.kernels, "kernel"), cells, graphic=page.bar(group.share))))
    remark = f"Gain is the end-to-end time saved if the group ran {summary.speedup:g} times faster."
    return Table("Groups", ["Group", "Calls", "Total", "Gain", "Share"], items, remark)


def _gpus(gpus: Sequence[tuple[str, Gpu]], processor: str) -> Table:
    communicates = any(gpu.communication_ns for _, gpu in gpus)
    items = []
    for name, gpu in gpus:
        note = ", ".join(filter(None, [gpu.description, f"process {gpu.pid}" if gpu.pid else ""]))
        cells = [*map(page.duration, (gpu.span_ns, gpu.overlap_ns, gpu.busy_ns)), page.share(gpu.busy_share)]
        if communicates:
            cells[1:1] = map(page.duration, (gpu.communication_ns, gpu.exposed_communication_ns))
        items.append(Item(Line(name, note, cells, graphic=page.bar(gpu.busy_share))))
    remark = (
        "The span runs from the first kernel to the last. Busy is time with a kernel running, and overlap with two or "
        "more." + " Communication is time in collectives; it is exposed while no other kernel runs." * communicates
    )
    columns = [processor, "Span", *["Communication", "Exposed"] * communicates, "Overlap", "Busy", "Share"]
    return Table("Busy time", columns, items, remark, "roomy" * communicates)


def _gaps(gaps: Sequence[tuple[str, Gpu, Gap, int]], short: Mapping[str, str], processor: str) -> Table:
    """Each gap comes with its GPU's name, its GPU, and its start on the timeline."""
    items = []
    for position, (name, gpu, gap, at_ns) in enumerate(gaps):
        fraction = gap.length_ns / gpu.span_ns
        cells = [page.duration(at_ns), page.duration(gap.length_ns), page.share(fraction)]
        line = Line(name, f"after {short[gap.after]}, before {short[gap.before]}", cells, graphic=page.bar(fraction))
        items.append(Item(line, f"gap-{position}"))
    remark = f"Times in which no kernel ran on a {processor}. Each links to its place in the timeline."
    return Table("Longest gaps", [processor, "At", "Idle for", "Of the span"], items, remark)


def _copies(summary: Summary) -> Table:
    whole_ns = sum(copies.total_ns for copies in summary.copies) or 1
    items = []
    for copies in summary.copies:
        size = Cell(format_bytes(copies.size_bytes), key=copies.size_bytes) if copies.size_bytes else Cell()
        rate = Cell(f"{copies.gb_per_s:,.2f}", key=copies.gb_per_s) if copies.gb_per_s else Cell()
        cells = [page.count(copies.calls), size, rate, page.duration(copies.total_ns)]
        items.append(Item(Line(copies.direction, "", cells, graphic=page.bar(copies.total_ns / whole_ns))))
    return Table("Copies", ["Direction", "Calls", "Size", "GB/s", "Total"], items)
