"""What recording a run does to a baseline."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from pathlib import Path

from ..errors import InputError, UsageError
from ..model.matching import match_entries
from ..model.merge import merge_entries
from ..model.run import Entry, Run, enclosing
from .baselines import Baselines

#: Rewrite the entries that are not shown to be unchanged; pool the new processes with the old; rewrite all.
MODES = ("changed", "add", "replace")
FIRST_BASELINE = "There was no baseline, so nothing was compared, and this run was recorded as one."
_IDS_SHOWN = 10

_Entries = dict[str, Entry]
#: Given a baseline and a run, the ids of the run's tests that have not changed.
Unchanged = Callable[[Run, Run], Collection[str]]


@dataclass
class Update:
    """The ids that were added, rewritten, left alone and removed, and where."""

    added: list[str] = field(default_factory=list)
    rewritten: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    pruned: list[str] = field(default_factory=list)
    #: In the baseline, but no longer in the suite.
    stale: list[str] = field(default_factory=list)
    file: Path | None = None

    def __str__(self) -> str:
        if self.file is None:
            return "Nothing was recorded: no test both passed and was measured."
        counts = {"added": self.added, "rewritten": self.rewritten, "unchanged": self.kept, "pruned": self.pruned}
        text = ", ".join(f"{len(ids):,} {what}" for what, ids in counts.items() if ids)
        lines = [f"Baseline {self.file}: {text}." + " Commit it." * bool(self.added or self.rewritten or self.pruned)]
        for title, ids in (("Pruned", self.pruned), ("No longer in the suite (prune to remove)", self.stale)):
            more = f" and {len(ids) - _IDS_SHOWN:,} more" * (len(ids) > _IDS_SHOWN)
            lines += [f"{title}: {', '.join(ids[:_IDS_SHOWN])}{more}"] if ids else []
        return "\n".join(lines)


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def records_first_baseline(baselines: Baselines, command: str) -> bool:
    """With no baseline at all, a gate records one. In CI that would pass every build, and keep nothing."""
    if baselines.files():
        return False
    if in_ci():
        raise InputError(
            f"there is no baseline at {baselines.path}, and in CI none is recorded unasked. "
            f"Record one on this kind of runner with `{command}`, and commit it."
        )
    return True


def record(
    baselines: Baselines, run: Run, unchanged: Unchanged, *, mode: str = "changed", prune: bool = False
) -> Update:
    """Write the run's sound entries. `prune` also removes what the suite no longer has."""
    whole = run.complete and len(run.shards) == run.shard_count
    if prune and not whole:
        raise UsageError(
            "pruning needs the whole suite, to know which tests are gone, and this run held only a part. "
            "Nothing was written. Run it with no filter, or do not prune."
        )
    # Warnings are about one session, and may name its files.
    sound = {key: replace(entry, warnings=()) for key, entry in run.tests.items() if entry.timed}
    unsure = {*run.ungated, *(run.tests.keys() - sound.keys())}
    unsure_functions = {test_id.partition("[")[0] for test_id in unsure}
    update = Update()

    def change(old: Run | None) -> Run:
        base = old or Run({}, run.backend, run.device)
        tests, displaced = _updated(base, replace(run, tests=sound), unchanged, mode, update)
        for key, entry in displaced.items():
            if not whole or key.partition("[")[0] in unsure_functions:
                # Its test may still exist under another id, and the digest will find it again.
                tests[f"{key}~{entry.inputs}"] = entry
        if whole:
            gone = [key for key in tests if key not in sound and unsure.isdisjoint(enclosing(key))]
            (update.pruned if prune else update.stale).extend(gone)
        for key in update.pruned:
            del tests[key]
        if old is not None and tests == old.tests:
            return old
        return Run(tests, base.backend, base.device, commit=run.commit, date=run.date)

    if sound:
        update.file = baselines.update(run, change)
    return update


def _updated(old: Run, new: Run, unchanged: Unchanged, mode: str, update: Update) -> tuple[_Entries, _Entries]:
    """The baseline's tests with the new ones, and the old entries whose positional ids other values have taken."""
    matched = match_entries(old, new)
    same = unchanged(old, new) if matched and mode == "changed" else ()
    claimed = set(matched.values())
    tests = {test_id: entry for test_id, entry in old.tests.items() if test_id not in claimed}
    displaced = {test_id: tests[test_id] for test_id in tests.keys() & new.tests.keys()}
    for test_id, entry in new.tests.items():
        before = old.tests[matched[test_id]] if test_id in matched else None
        if before is None:
            tests[test_id], listed = entry, update.rewritten if test_id in displaced else update.added
        elif mode == "add":
            tests[test_id], listed = merge_entries(test_id, [before, entry]), update.rewritten
        elif test_id in same and len(before.processes) >= len(entry.processes):
            # Keeping the old entry lets a slow drift add up until it is seen.
            tests[test_id] = _with_new_counters(before, entry)
            listed = update.kept if tests[test_id] is before and matched[test_id] == test_id else update.rewritten
        else:
            tests[test_id], listed = entry, update.rewritten
        listed.append(test_id)
    return tests, displaced


def _with_new_counters(before: Entry, now: Entry) -> Entry:
    kernels = {*before.counters, *now.counters}
    counters = {kernel: {**now.counters.get(kernel, {}), **before.counters.get(kernel, {})} for kernel in kernels}
    return before if counters == before.counters else replace(before, counters=counters)
