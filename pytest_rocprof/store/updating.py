"""What recording a run does to a baseline."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path

from ..errors import InputError, UsageError
from ..model.identity import match_entries
from ..model.merge import merge_distinct
from ..model.run import IMPORTED, Entry, Run, enclosing, typeable_id
from .baselines import Baselines

#: `changed` keeps the entries of unchanged tests, `add` pools old and new processes, and `replace` rewrites all.
MODES = ("changed", "add", "replace")
FIRST_BASELINE = "There was no baseline, so nothing was compared, and this run was recorded as one."
_IDS_SHOWN = 10
#: `CI` is only a convention. Azure Pipelines, Jenkins, TeamCity, Bamboo, GoCD, AWS CodeBuild and Google Cloud Build
#: may not set it, and a job that starts a container may pass on some variables and not others.
CI_VARIABLES = (
    *("CI", "CONTINUOUS_INTEGRATION", "GITHUB_ACTIONS", "GITLAB_CI", "BUILDKITE", "CIRCLECI", "TRAVIS", "DRONE"),
    *("TF_BUILD", "SYSTEM_TEAMFOUNDATIONCOLLECTIONURI", "JENKINS_URL", "JENKINS_HOME", "HUDSON_URL", "BUILD_NUMBER"),
    *("TEAMCITY_VERSION", "bamboo_planKey", "bamboo_buildKey", "GO_PIPELINE_LABEL", "BITBUCKET_COMMIT", "APPVEYOR"),
    *("CODEBUILD_BUILD_ARN", "CODEBUILD_BUILD_ID", "BUILDER_OUTPUT", "CIRRUS_CI", "SEMAPHORE", "HARNESS_BUILD_ID"),
)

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
    #: Not written, because the run holds too few processes of them.
    too_few: list[str] = field(default_factory=list)
    file: Path | None = None

    def __str__(self) -> str:
        if self.file is None:
            return "Nothing was recorded: no test both passed and was measured."
        counts = {"added": self.added, "rewritten": self.rewritten, "unchanged": self.kept, "pruned": self.pruned}
        text = ", ".join(f"{len(ids):,} {what}" for what, ids in counts.items() if ids) or "nothing changed"
        lines = [f"Baseline {self.file}: {text}." + " Commit it." * bool(self.added or self.rewritten or self.pruned)]
        for title, ids in (
            ("Pruned", self.pruned),
            ("No longer in the suite (prune to remove)", self.stale),
            ("Left out, with too few processes for a baseline (--rocprof-save keeps enough)", self.too_few),
        ):
            more = f" and {len(ids) - _IDS_SHOWN:,} more" * (len(ids) > _IDS_SHOWN)
            lines += [f"{title}: {', '.join(ids[:_IDS_SHOWN])}{more}"] if ids else []
        return "\n".join(lines)


def in_ci() -> str:
    """The name of a variable which shows that this is a CI job, or nothing."""
    return next((name for name in CI_VARIABLES if os.environ.get(name, "").lower() not in ("", "0", "false")), "")


def records_first_baseline(baselines: Baselines, command: str, *, strict: bool = False) -> bool:
    """With no baseline at all, a gate records one. In CI that would pass every build and keep nothing."""
    if baselines.files():
        return False
    if (variable := in_ci()) or strict:
        where = f"in CI ({variable} is set)" if variable else "in strict mode"
        raise InputError(
            f"there is no baseline at {baselines.path}, and {where} a gate does not record one. "
            f"Check the path, or record one on this kind of runner with `{command}`, and commit it."
        )
    return True


def record(
    baselines: Baselines,
    run: Run,
    unchanged: Unchanged,
    *,
    mode: str = "changed",
    prune: bool = False,
    only: Collection[str] = (),
) -> Update:
    """Write the entries of the tests that were timed. `prune` also removes those that the suite no longer has.

    `only` limits both to these exact ids. A named entry is pruned even if its test was only skipped.
    """
    whole = run.complete and len(run.shards) == run.shard_count
    if prune and not whole and not only:
        raise UsageError(
            "pruning needs the whole suite, to know which tests are gone, and this run held only a part. "
            "Nothing was written. Run it with no filter, or do not prune."
        )
    # Warnings are about one session, and may name its files.
    timed = {key: replace(entry, warnings=()) for key, entry in run.tests.items() if entry.timed}
    unsure = {*run.ungated, *run.uncollected, *(run.tests.keys() - timed.keys())}
    unsure_functions = {test_id.partition("[")[0] for test_id in unsure}
    update = Update()

    def change(old: Run | None) -> Run:
        base = old or Run({}, run.backend, run.device)
        removable = base.tests.keys() - run.tests.keys() if prune else set()
        named = _resolved(only, {*timed, *removable})
        chosen = {key: entry for key, entry in timed.items() if key in named or not only}
        new = replace(run, tests=chosen, complete=run.complete and not only)
        tests, displaced = _updated(base, new, unchanged, mode, update)
        for key, entry in displaced.items():
            if only or not whole or key.partition("[")[0] in unsure_functions:
                # Its test may still exist under another id, and the digest will find it again.
                tests[f"{key}~{entry.inputs}"] = entry
        if only:
            update.pruned += sorted(named & removable & tests.keys())
        elif whole:
            left_alone = {*timed, *(match_entries(base, new).get(key) for key in update.too_few)}
            gone = [key for key in tests if key not in left_alone and unsure.isdisjoint(enclosing(key))]
            (update.pruned if prune else update.stale).extend(gone)
        for key in update.pruned:
            del tests[key]
        if update.too_few and (only or not tests):
            raise InputError(
                f"the run holds too few processes of {update.too_few[0]} for a baseline, so nothing was written. "
                "Record it with --rocprof-update, or accept a run that --rocprof-save wrote."
            )
        device = run.device if run.device.pci_id and run.backend == base.backend != IMPORTED else base.device
        if old is not None and (tests, device) == (old.tests, old.device):
            return old
        return Run(tests, base.backend, device, commit=run.commit, date=run.date)

    if only and not timed and len(baselines.files()) > 1:
        raise UsageError("no test was measured, so it is unclear which device's baseline to change. Name its file.")
    if timed or only:
        update.file = baselines.update(run, change)
    return update


def _resolved(names: Collection[str], ids: Collection[str]) -> set[str]:
    """Each name must be one of the ids, or its `typeable_id`."""
    known = {name: test_id for test_id in ids for name in (typeable_id(test_id), test_id)} if names else {}
    for name in names:
        if name not in known:
            example = "".join(f" Did you mean {close}?" for close in get_close_matches(name, ids, n=1))
            raise UsageError(f"no test with the id {name!r} passed and was measured, so nothing was written.{example}")
    return {known[name] for name in names}


def _updated(old: Run, new: Run, unchanged: Unchanged, mode: str, update: Update) -> tuple[_Entries, _Entries]:
    """Return the baseline's new tests, and the old entries whose positional ids now belong to other values."""
    matched = match_entries(old, new)
    same = unchanged(old, new) if matched and mode == "changed" else ()
    written = {}
    for test_id, entry in new.tests.items():
        before = old.tests[matched[test_id]] if test_id in matched else None
        if before and mode == "add":
            written[test_id] = merge_distinct(test_id, [before, entry])
        elif before and test_id in same and (entry.partial or _knows_as_much(before, entry)):
            # Keeping the old entry lets a slow drift add up until the gate sees it.
            written[test_id] = _with_new_counters(before, entry)
        elif entry.partial:
            update.too_few.append(test_id)
        else:
            written[test_id] = entry
    claimed = {matched[test_id] for test_id in written if test_id in matched}
    tests = {test_id: entry for test_id, entry in old.tests.items() if test_id not in claimed}
    for test_id, entry in written.items():
        is_new = test_id not in matched and test_id not in tests
        (update.added if is_new else update.kept if entry == old.tests.get(test_id) else update.rewritten).append(
            test_id
        )
    return tests | written, {test_id: tests[test_id] for test_id in tests.keys() & written.keys()}


def _knows_as_much(before: Entry, now: Entry) -> bool:
    """False if the new entry has more processes, or a figure that the old one lacks, as those of format 1 do."""

    def figures(entry: Entry) -> set[str]:
        known = {name for name in ("busy", "reference", "host") if all(getattr(p, name) for p in entry.processes)}
        return known | {"pacing"} if entry.pacing else known

    return len(before.processes) >= len(now.processes) and figures(before) >= figures(now)


def _with_new_counters(before: Entry, now: Entry) -> Entry:
    kernels = {*before.counters, *now.counters}
    counters = {kernel: {**now.counters.get(kernel, {}), **before.counters.get(kernel, {})} for kernel in kernels}
    return before if counters == before.counters else replace(before, counters=counters)
