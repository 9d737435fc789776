"""`rocprof-gate resources`."""

from __future__ import annotations

import argparse
import json
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..analysis.comparison.values import Comparison, Result, Settings, Verdict
from ..analysis.resources import RESOURCES, comparison_of, judge_kernels, nothing_in_common, renamed
from ..errors import InputError, UsageError
from ..model.kernel import CompiledKernel, full_name, plain_name
from ..model.occupancy import processor
from ..model.run import Run, collector_paused
from ..model.units import plural
from ..readers.code import read_paths
from ..reports import resources as listing
from ..reports.files import check_report_path
from ..reports.text import log_safe
from ..reports.traces.tables import write_csv, write_json
from ..store.resources import NO_TEST, Kernels, place, read_resources, update_resources
from . import EXIT_OK, verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a code object, bundle, executable, library or folder")
    add("--baseline", type=Path, metavar="FILE", help="fail if a kernel spills more or loses occupancy against this")
    add("--update", action="store_true", help="write the kernels into the baseline")
    add("--prune", action="store_true", help="with --update, remove the kernels that no longer exist")
    add("-k", "--kernel", action="append", default=[], metavar="GLOB", help="only these kernels; may be repeated")
    add("--target", action="append", default=[], metavar="GLOB", help="only these, as in gfx942; may be repeated")
    add("--full-names", action="store_true", help="list C++ kernels with their parameters")
    verdicts.add_outcome_options(parser, strict="also fail inconclusive, new and missing kernels")


def run(args: argparse.Namespace) -> int:
    _check(args)
    baseline = args.baseline and (place(args.baseline) if args.baseline.is_dir() else args.baseline)
    if baseline and not args.update and not baseline.exists():
        raise InputError(f"there is no baseline at {baseline}. Check the path, or record one by adding --update.")
    with collector_paused():
        stored = read_resources(baseline).kernels if baseline and baseline.exists() else {}
        found = read_paths(args.paths)
        before, kernels = _selected(stored.get(NO_TEST, []), args), _selected(found, args)
        _check_patterns(args, found, stored.get(NO_TEST, []) if args.prune else [])
        if args.update:
            _update(baseline, before, kernels, args)
        elif baseline:
            return _gate(baseline, before, kernels, args)
        if args.format == "json":
            _print_json(kernels)
        elif args.format == "csv":
            write_csv(map(listing.row, kernels), listing.KEYS, sys.stdout)
        elif not args.update:
            print(listing.listing(kernels, full_names=args.full_names))
    return EXIT_OK


def _check(args: argparse.Namespace) -> None:
    given = {name for name in ("update", "strict", "warn_only", "report") if getattr(args, name)}
    if given and not args.baseline:
        raise UsageError(f"--{min(given).replace('_', '-')} needs a baseline. Add --baseline=FILE.")
    if args.prune and not args.update:
        raise UsageError("--prune does nothing without --update. Add that, or leave it out.")
    for path in args.report:
        if args.update:
            raise UsageError("--update judges nothing, so there is no report to write. Leave one of them out.")
        if path.resolve() == args.baseline.resolve():
            raise UsageError(f"the report {path} would overwrite the baseline. Give it another name.")
        check_report_path(path)


def _check_patterns(args: argparse.Namespace, found: list[CompiledKernel], gone: Sequence[CompiledKernel]) -> None:
    """A pattern that matches nothing is a mistake, which would otherwise leave kernels unchecked."""
    kernels = [*found, *gone]
    for pattern in args.target:
        if not any(_is_for(kernel, pattern) for kernel in kernels):
            targets = ", ".join(sorted({kernel.architecture for kernel in found}))
            raise UsageError(f"no kernel was built for {pattern!r}. Choose from {targets}.")
    kernels = [k for k in kernels if not args.target or any(_is_for(k, pattern) for pattern in args.target)]
    for pattern in args.kernel:
        if not any(_is_named(kernel, pattern) for kernel in kernels):
            raise UsageError(
                f"no kernel matches {pattern!r}. Give a whole name, as {plain_name(kernels[0].name)}, or use *."
            )


def _selected(kernels: Iterable[CompiledKernel], args: argparse.Namespace) -> list[CompiledKernel]:
    for patterns, test in ((args.target, _is_for), (args.kernel, _is_named)):
        if patterns:
            kernels = [kernel for kernel in kernels if any(test(kernel, pattern) for pattern in patterns)]
    return list(kernels)


def _is_for(kernel: CompiledKernel, pattern: str) -> bool:
    return fnmatchcase(kernel.architecture, pattern) or fnmatchcase(processor(kernel.architecture), pattern)


def _is_named(kernel: CompiledKernel, pattern: str) -> bool:
    """By its symbol, by its C++ name with or without parameters, or as a verdict shows it: "gemm [gfx942]"."""
    exact = pattern.removesuffix(f" [{kernel.architecture}]")
    names = (kernel.name, plain_name(kernel.name), full_name(kernel.name))
    return exact in names or any(fnmatchcase(name, pattern) for name in names)


def _update(
    baseline: Path, before: list[CompiledKernel], kernels: list[CompiledKernel], args: argparse.Namespace
) -> None:
    stored, current = ({kernel.key for kernel in side} for side in (before, kernels))
    replaced = current | renamed(stored, current).keys()
    stale = stored - replaced
    dropped = replaced | stale if args.prune else replaced

    def change(old: Kernels) -> Kernels:
        return {**old, NO_TEST: [*(kernel for kernel in old.get(NO_TEST, ()) if kernel.key not in dropped), *kernels]}

    lines = [update_resources(baseline, change)]
    if stale and not args.prune:
        lines.append(f"It also has {plural(len(stale), 'kernel')} that this build lacks. Add --prune to remove them.")
    if lost := Counter(kernel.key for kernel in before if kernel.key in current) - Counter(k.key for k in kernels):
        lines.append(f"This build lacks {plural(lost.total(), 'variant')} of its kernels, which the update removed.")
    print(log_safe("\n".join(lines)), file=sys.stdout if args.format == "table" else sys.stderr)


def _gate(baseline: Path, before: list[CompiledKernel], kernels: list[CompiledKernel], args: argparse.Namespace) -> int:
    update = shlex.join(["rocprof-gate", "resources", *map(str, args.paths), f"--baseline={baseline}", "--update"])

    results = judge_kernels(before, kernels)
    regressed = {_label(result) for result in results if result.verdict is Verdict.REGRESSED}

    def with_command(result: Result) -> Result:
        # Variants are accepted together, so a command for a harmless one would accept a regressed one unseen.
        if result.verdict is not Verdict.REGRESSED and (
            result.verdict is Verdict.UNCHANGED or _label(result) in regressed
        ):
            return result
        prune = " --prune" if result.verdict is Verdict.MISSING else ""
        return replace(result, commands={"accept": f"{update}{prune} --kernel={shlex.quote(_label(result))}"})

    error = nothing_in_common(before, kernels, results)
    comparison = replace(
        comparison_of(map(with_command, results), Settings(strict=args.strict), [error] if error else []),
        sources=(str(baseline), ", ".join(map(str, args.paths))),
        commands={"accept": " ".join([update, *_filters(args)])},
    )
    if args.format == "json":
        _print_json(kernels, comparison)
    return verdicts.present(comparison, Run({}, RESOURCES), args, printed=args.format == "json")


def _label(result: Result) -> str:
    """The id without the number of a variant."""
    return result.id[: result.id.rindex("]") + 1]


def _filters(args: argparse.Namespace) -> list[str]:
    return [f"--{name}={shlex.quote(pattern)}" for name in ("kernel", "target") for pattern in getattr(args, name)]


def _print_json(kernels: Sequence[CompiledKernel], comparison: Comparison | None = None) -> None:
    """A line for each kernel and verdict, written as they come: a library has 80,000 of each."""
    write = sys.stdout.write
    write("{")
    if comparison:
        document = comparison.to_dict()
        tests = document.pop("tests")
        write(json.dumps(document, indent=1)[1:-2] + ',\n "tests": {')
        for position, (test_id, result) in enumerate(tests.items()):
            write(f"{',' if position else ''}\n  {json.dumps(test_id)}: {json.dumps(result)}")
        write("\n },\n ")
    write('"kernels": ')
    write_json(map(listing.row, kernels), sys.stdout)
    write("}\n")
