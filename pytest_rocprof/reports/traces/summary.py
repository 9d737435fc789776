"""A trace's summary for the terminal."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...analysis.summary.overview import KernelRow, Summary
from ...model.names import shorten
from ...model.units import format_ns, plural
from .tables import CALLS, DURATIONS, SIZE, TOTAL, Column, count, table

_share = "{:.1%}".format
_SHARE, _PID = Column("share", "Share", _share), Column("pid", "Process", str)
_GAPS = 5
#: With more counters than this, each gets a row instead of a column.
_COUNTERS_ACROSS = 4
#: With more units than this, only the lowest and the highest are shown.
_UNITS_ACROSS = 8


def render(summary: Summary, *, top: int | None, name_width: int | None) -> str:
    """`name_width` of None shows names whole."""
    names = [row.name for row in summary.kernels]
    short = shorten(names, name_width) if name_width else dict(zip(names, names, strict=True))
    shown = summary.kernels[:top]
    rows = [{"name": short[row.name], **vars(row.durations), "share": row.share} for row in shown]
    kernels = table(rows, [*DURATIONS, _SHARE, Column("name", "Kernel")])
    if rest := len(summary.kernels) - len(shown):
        kernels += f"\nand {plural(rest, 'more kernel')} (--limit 0 shows all)"
    parts = [_heading(summary), kernels, *_groups(summary), *_gpus(summary, short), *_copies(summary)]
    return "\n\n".join([*parts, *_counters(shown, short), *_dimensions(shown, short)])


def _heading(summary: Summary) -> str:
    text = f"{plural(summary.calls, 'dispatch')} of {plural(len(summary.kernels), 'kernel')}"
    if summary.processes > 1:
        text += f" in {plural(summary.processes, 'process')}"
    if summary.total_ns is None:
        return f"{text}, with no timestamps"
    return f"{text}: {format_ns(summary.total_ns)} of {summary.processor} time"


def _groups(summary: Summary) -> Iterator[str]:
    if summary.groups:
        gain = Column("gain", f"End-to-end gain if {summary.speedup:g}x faster", _share)
        columns = [Column("name", "Group"), Column("kernels", "Kernels", count), CALLS, TOTAL, _SHARE, gain]
        yield table(list(map(vars, summary.groups)), columns)


def _gpus(summary: Summary, short: Mapping[str, str]) -> Iterator[str]:
    if not summary.gpus:
        return
    pids = {gpu.pid for gpu in summary.gpus} - {None}
    process = _PID if len(pids) == summary.processes else Column("source", "File")
    place = [*[process] * (summary.processes > 1), Column("device", summary.processor, str)]
    times = [Column(f"{title.lower()}_ns", title, format_ns) for title in ("Span", "Busy", "Overlap")]
    columns = [*place, Column("dispatches", "Dispatches", count), *times[:2], Column("busy_share", "Busy %", _share)]
    columns.append(times[2])
    if any(gpu.communication_ns for gpu in summary.gpus):
        columns += [
            Column("communication_ns", "Collectives", format_ns),
            Column("exposed_communication_ns", "Exposed", format_ns),
        ]
    yield table(list(map(vars, summary.gpus)), [*columns, Column("description", "Device")])
    gaps = sorted(((gpu, gap) for gpu in summary.gpus for gap in gpu.gaps), key=lambda pair: -pair[1].length_ns)
    rows = [
        vars(gpu) | vars(gap) | {"after": short[gap.after], "before": short[gap.before]} for gpu, gap in gaps[:_GAPS]
    ]
    if rows:
        times = [Column("length_ns", "Idle for", format_ns), Column("offset_ns", "At", format_ns)]
        where = place if len(summary.gpus) > 1 else []
        yield table(rows, [*where, *times, Column("after", "After"), Column("before", "Before")])


def _copies(summary: Summary) -> Iterator[str]:
    if summary.copies:
        columns = [Column("direction", "Copies"), CALLS, TOTAL, SIZE, Column("gb_per_s", "GB/s", "{:,.2f}".format)]
        yield table(list(map(vars, summary.copies)), columns)


def _counters(kernels: Sequence[KernelRow], short: Mapping[str, str]) -> Iterator[str]:
    counted = [row for row in kernels if row.counters]
    names = list(dict.fromkeys(name for row in counted for name in row.counters))
    if not names:
        return
    bound, kernel = Column("bound", "Bound"), Column("name", "Kernel")
    if len(names) <= _COUNTERS_ACROSS:
        rows = [
            {"name": short[row.name], "bound": row.bound} | {f":{name}": c.mean for name, c in row.counters.items()}
            for row in counted
        ]
        columns = [*(Column(f":{name}", name, _number) for name in names), bound, kernel]
    else:
        rows = [
            {
                "counter": name,
                "mean": counter.mean,
                "name": "" if n else short[row.name],
                "bound": "" if n else row.bound,
            }
            for row in counted
            for n, (name, counter) in enumerate(row.counters.items())
        ]
        columns = [Column("counter", "Counter"), Column("mean", "Mean", _number), bound, kernel]
    yield "Counters, as means per dispatch:\n" + table(rows, columns)


def _dimensions(kernels: Sequence[KernelRow], short: Mapping[str, str]) -> Iterator[str]:
    rows = [
        {"counter": counter, "per": f"{dimension} ({len(means)})", "means": _units(means), "name": short[row.name]}
        for row in kernels
        for (counter, dimension), means in row.dimensions.items()
    ]
    if rows:
        titles = {"counter": "Counter", "per": "Per", "means": "Means", "name": "Kernel"}
        yield table(rows, [Column(key, title) for key, title in titles.items()])


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _units(means: Sequence[float]) -> str:
    if len(means) > _UNITS_ACROSS:
        return f"{_number(min(means))} to {_number(max(means))}"
    return "  ".join(map(_number, means))
