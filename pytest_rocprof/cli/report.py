"""`rocprof-gate report`."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from pathlib import Path

from .. import store
from ..errors import UsageError
from ..model.trace import Trace
from ..readers import require_kernels
from ..readers.runs import imported_run
from ..reports.files import check_report_path, write_file, write_report
from ..reports.text import log_safe
from . import EXIT_OK, run_inputs
from .traces import options as trace_options

_DEFAULT_OUTPUT = Path("rocprof-report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a stored run, a trace, or a folder of them"
    )
    parser.add_argument(
        "-o",
        "--output",
        action="append",
        type=Path,
        metavar="FILE",
        help=f".html, .md, .json, .pdf, .txt or .prom; may be repeated (default: {_DEFAULT_OUTPUT})",
    )
    run_inputs.add_by_range(parser)


def run(args: argparse.Namespace) -> int:
    outputs: list[Path] = args.output or [_DEFAULT_OUTPUT]
    for output in outputs:
        check_report_path(output)
        if any(output.resolve() == path.resolve() for path in args.paths):
            raise UsageError(f"the report {output} would overwrite its own input. Give it another name.")
    stored = [store.find_runs(path) for path in args.paths]
    if all(stored):
        measured = run_inputs.read_merged(args.paths, by_range=False)
        for output in outputs:
            write_report(output, None, measured)
    elif any(stored):
        raise UsageError("these are both stored runs and traces. Report each alone, or join them with `merge` first.")
    else:
        _report_traces(args.paths, outputs, args.by_range)
    print(log_safe(f"Wrote {', '.join(map(str, outputs))}."))
    return EXIT_OK


def _report_traces(paths: Sequence[Path], outputs: Sequence[Path], by_range: bool) -> None:
    traces = trace_options.read_paths(paths)
    require_kernels(traces, ", ".join(map(str, paths)))
    for output in outputs:
        if output.suffix.lower() == ".html" and not by_range:
            write_file(output, _trace_page(traces, ", ".join(path.resolve().name for path in paths[:3])))
        else:
            write_report(output, None, imported_run(traces, by_range=by_range))
    trace_options.warn(warning for trace in traces for warning in trace.warnings)


def _trace_page(traces: Sequence[Trace], name: str) -> str:
    from ..analysis.summary.overview import summarise
    from ..reports.html import trace

    return trace.render(summarise(traces), traces, name)
