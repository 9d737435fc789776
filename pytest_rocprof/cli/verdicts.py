"""The options and the output that `compare` and `run` share."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..analysis.comparison.values import Comparison, Settings, Verdict
from ..model.criteria import parse_gate
from ..model.run import Run
from ..model.units import parse_duration_ns, parse_percent
from ..reports.annotations import annotations_here
from ..reports.files import as_json, check_report_path, write_report
from ..reports.terminal import comparison_summary
from ..reports.text import log_safe
from ..reports.traces import tables
from . import EXIT_ERROR, EXIT_OK, EXIT_REGRESSION

_PERCENTILES = [f"{side}_{name}_ns" for side in ("before", "after") for name in ("p50", "p95", "p99")]
_CSV_KEYS = ["test", "test_verdict", "kind", "name", "verdict", "statistic", "change", "low", "high", "p_value"]


def add_criteria(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold", metavar="PERCENT", help="the smallest slowdown that fails (a saved run's own, or 3%%)"
    )
    parser.add_argument("--floor", metavar="TIME", help="a slowdown of less than this never fails, as in 1us")
    parser.add_argument("--gate", default="", metavar="host,memory", help="also gate host time, peak memory or both")


def add_verdict_options(parser: argparse.ArgumentParser) -> None:
    add_criteria(parser)
    parser.add_argument(
        "--allow-other-device", action="store_true", help="compare with a baseline from another kind of device"
    )
    add_outcome_options(parser, strict="also fail inconclusive, new, missing and skipped tests")


def add_outcome_options(parser: argparse.ArgumentParser, strict: str) -> None:
    """The options that `present` reads. `strict` is the help for that option."""
    parser.add_argument("--strict", action="store_true", help=strict)
    parser.add_argument("--warn-only", action="store_true", help="report verdicts, but exit 0 for a regression")
    parser.add_argument(
        "--report",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="write a report: .html, .md, .json, .pdf, .xml, .txt or .prom; may be repeated",
    )
    parser.add_argument("--format", choices=tables.FORMATS, default="table", help="what to print (table)")
    parser.add_argument("-v", "--verbose", action="store_true", help="list every test and kernel")


def settings_of(args: argparse.Namespace, run: Run | None = None) -> Settings:
    """`run` is the run to judge, once it has been read."""
    for path in getattr(args, "report", ()):
        check_report_path(path)
    return Settings.of(
        run,
        threshold=None if args.threshold is None else parse_percent(args.threshold, "--threshold"),
        floor_ns=None if args.floor is None else parse_duration_ns(args.floor, "--floor"),
        strict=getattr(args, "strict", False),
        gate=parse_gate(args.gate, "--gate"),
        allow_other_device=getattr(args, "allow_other_device", False),
    )


def present(comparison: Comparison, run: Run, args: argparse.Namespace, table: str = "", printed: bool = False) -> int:
    """Print and write the comparison, and return the exit status.

    `table` replaces the summary of verdicts. `printed` says that the caller has printed the JSON itself.
    """
    for path in args.report:
        write_report(path, None if table else comparison, run, warn_only=args.warn_only)
    if args.format == "json":
        if not printed:
            print(as_json(comparison))
    elif args.format == "csv":
        tables.write_csv(_rows(comparison), [*_CSV_KEYS, *_PERCENTILES, "deciding_p_value", "looks_slower"], sys.stdout)
    else:
        print(table or comparison_summary(comparison, details=True, verbose=args.verbose, warn_only=args.warn_only))
        for line in annotations_here(comparison, root=Path.cwd(), warn_only=args.warn_only):
            print(line)
    if comparison.outcome == "error":
        failed = [result for result in comparison.tests.values() if result.verdict is Verdict.ERROR]
        for error in comparison.errors or [f"{result.id}: {result.reasons[0]}" for result in failed[:1]]:
            print(f"rocprof-gate: error: {log_safe(error)}", file=sys.stderr)
        return EXIT_ERROR
    return EXIT_REGRESSION if comparison.outcome == "failed" and not args.warn_only else EXIT_OK


def _rows(comparison: Comparison) -> Iterator[dict[str, Any]]:
    for result in comparison.tests.values():
        test = {"test": result.id, "test_verdict": result.verdict.value, "looks_slower": result.looks_slower}
        if result.total is None:
            yield test
        for series in result.series:
            low, high = series.interval or (None, None)
            keys = ("kind", "name", "statistic", "change", "p_value", "deciding_p_value")
            row: dict[str, Any] = {key: getattr(series, key) for key in keys}
            for key in _PERCENTILES:
                side, _, percentile = key.partition("_")
                row[key] = getattr(getattr(series, side), percentile, None)
            yield test | row | {"verdict": series.verdict.value, "low": low, "high": high}
