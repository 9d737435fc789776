"""`rocprof-gate compare`."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from .. import store
from ..analysis.comparison.runs import compare_runs
from ..analysis.comparison.values import Comparison, Result, Verdict
from ..errors import InputError, UsageError
from ..model.identity import differs_only_in_device, is_guess, same_kind
from ..model.merge import merge
from ..model.run import IMPORTED, TIMINGS, Run, collector_paused, typeable_id
from ..model.units import plural
from ..store.runs import holds_resources
from . import run_inputs, verdicts
from .traces.columns import add_columns, columns_of

_PATHS_SHOWN = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] BASELINE CURRENT...\n       %(prog)s [options] BASELINE... --vs CURRENT..."
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a stored run, a trace, or a folder of either"
    )
    parser.add_argument("--vs", nargs="+", type=Path, metavar="CURRENT", help="all paths before this are the baseline")
    run_inputs.add_by_range(parser)
    add_columns(parser)
    verdicts.add_verdict_options(parser)


@collector_paused()
def run(args: argparse.Namespace) -> int:
    verdicts.settings_of(args)  # Bad options are refused before a large file is read.
    before, after = (args.paths, args.vs) if args.vs else (args.paths[:1], args.paths[1:])
    if not after:
        raise UsageError("compare needs two sides, as in: rocprof-gate compare BASELINE CURRENT")
    stored = {path: _baseline_files(path) for path in before}
    old = {file.resolve() for files in stored.values() for file in files}
    new = {file.resolve() for path in after for file in store.find_runs(path)}
    if old != new and (both := old & new):
        raise UsageError(f"{min(both)} is on both sides, which would hide a change. Keep each side in its own folder.")
    if new and not old and len(before) == 1 and _holds_no_times(before[0]):
        raise InputError(
            f"there is no baseline at {before[0]}, so nothing was compared. Check the path, or record one with "
            f"`{shlex.join(_accept(after, before[0]))}`, and commit it."
        )
    current = run_inputs.read_merged(after, by_range=args.by_range, columns=columns_of(args))
    chosen = _baselines(stored, current, args)
    baseline = merge(chosen.values())
    comparison = compare_runs(baseline, current, verdicts.settings_of(args, current))
    errors = (*comparison.errors, *_failed_tests(comparison, current))
    comparison = replace(comparison, sources=(_shown(list(chosen)), _shown(after)), errors=errors)
    if len(chosen) > len(before):
        comparison = replace(comparison, notes=(*comparison.notes, f"The baseline pools {len(chosen)} stored runs."))
    updatable = old and new and len(chosen) == 1 and same_kind(baseline, current)
    accept = _accept(after, min(chosen)) if updatable else []
    return verdicts.present(_with_commands(comparison, accept, args), current, args)


def _failed_tests(comparison: Comparison, run: Run) -> list[str]:
    """pytest fails such a test itself. But the verdict on a suite's shards may be the only check that is required."""
    failed = sorted(test_id for test_id, why in comparison.ungated.items() if why == "failed")
    if not failed or not (run.shard_count or comparison.settings.strict):
        return []
    return [
        f"{plural(len(failed), 'test')} failed in pytest and could not be judged, such as {failed[0]}. Fix that first."
    ]


def _accept(runs: Sequence[Path], baseline: Path) -> list[str]:
    return ["rocprof-gate", "accept", *map(str, runs), f"--baseline={baseline}"]


def _holds_no_times(path: Path) -> bool:
    files = [file for file in path.rglob("*") if not file.name.startswith(".")]
    return not path.is_file() and all(map(holds_resources, files))


def _baseline_files(path: Path) -> list[Path]:
    """Like pytest, take a folder's own baselines if it has any, and not the old ones kept in folders below it."""
    files = store.find_runs(path)
    return [file for file in files if file.parent == path] or files


def _baselines(stored: dict[Path, list[Path]], current: Run, args: argparse.Namespace) -> dict[Path, Run]:
    """Choose the runs to pool as the baseline. A folder may hold one for each kind of device."""
    runs: dict[Path, Run] = {}
    for path, files in stored.items():
        runs |= {file: store.read_run(file) for file in files} or {
            path: run_inputs.read_trace(path, by_range=args.by_range, columns=columns_of(args))
        }
    alike = {file: each for file, each in runs.items() if same_kind(each, current)}
    chosen = {file: each for file, each in alike.items() if not is_guess(each, current)} or alike
    if not chosen:
        # The comparison refuses these, unless another device is allowed.
        others = {file: each for file, each in runs.items() if differs_only_in_device(each, current)} or runs
        chosen = {file: each for file, each in others.items() if same_kind(each, next(iter(others.values())))}
        if args.allow_other_device and len(chosen) < len(others):
            raise UsageError("the baselines are of several other kinds of device. Name the file to compare with.")
    for path, files in stored.items():
        pooled = {file: chosen[file] for file in files if file in chosen}
        if len(set().union(*(each.tests for each in pooled.values()))) < sum(
            len(each.tests) for each in pooled.values()
        ):
            store.require_one_commit(path, pooled)
    return chosen


def _with_commands(comparison: Comparison, accept: list[str], args: argparse.Namespace) -> Comparison:
    """Add the commands to paste. `accept` starts the one that updates the baseline, if there can be one."""
    typed = {argument.partition("=")[0] for argument in args.arguments}
    criteria = [f"--{name}={vars(args)[name]}" for name in ("threshold", "floor", "gate") if f"--{name}" in typed]
    flags = [flag for flag in ("--by-range", "--strict", "--allow-other-device") if flag in typed]
    flags += [f"--{name}-column={title}" for name in ("key", "time") for title in vars(args)[f"{name}_column"]]
    flags += [f"--time-unit={args.time_unit}"] if args.time_unit else []
    sides = [*args.paths, "--vs", *args.vs] if args.vs else args.paths
    reproduce = shlex.join(["rocprof-gate", "compare", *map(str, sides), *flags, *criteria])

    def for_test(result: Result) -> dict[str, str]:
        if not accept or not result.acceptable:
            return {"reproduce": reproduce}
        only = [f"--test={typeable_id(result.id)}"] + ["--prune"] * (result.verdict is Verdict.MISSING)
        return {"reproduce": reproduce, "accept": shlex.join([*accept, *only, *criteria])}

    tests = {
        key: result if result.verdict is Verdict.UNCHANGED else replace(result, commands=for_test(result))
        for key, result in comparison.tests.items()
    }
    for_all = {"accept": shlex.join([*accept, *criteria])} if accept else {}
    if comparison.unconfirmed and comparison.backend != TIMINGS:
        for_all["against"] = _against(comparison)
    return replace(comparison, tests=tests, commands=for_all)


def _against(comparison: Comparison) -> str:
    """The command that measures both commits side by side. A trace does not say which program made it."""
    from ..measuring.git import ref_for

    ref = shlex.quote(ref_for(comparison.commits[0], Path.cwd()))
    if comparison.backend == IMPORTED:
        return f"rocprof-gate run --against={ref} -- YOUR_PROGRAM  # or: pytest --rocprof-against={ref}"
    files = sorted({result.location[0] for result in comparison.unconfirmed if result.location})
    return f"{shlex.join(['pytest', *files])} --rocprof-against={ref}"


def _shown(paths: Sequence[Path]) -> str:
    more = f" and {len(paths) - _PATHS_SHOWN:,} more" * (len(paths) > _PATHS_SHOWN)
    return ", ".join(map(str, paths[:_PATHS_SHOWN])) + more
