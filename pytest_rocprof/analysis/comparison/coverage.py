"""What a run leaves unjudged: missing tests, absent shards, or everything."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from ...model.run import IDLE_SHARD, Run, enclosing


def absent_shards(run: Run) -> str:
    """An error if the run lacks some of its shards, or nothing."""
    absent = sorted(set(range(1, run.shard_count + 1)) - run.shards)
    if not absent:
        return ""
    which = f"Shard {absent[0]}" if len(absent) == 1 else f"Shards {', '.join(map(str, absent))}"
    return (
        f"{which} of {run.shard_count} {'is' if len(absent) == 1 else 'are'} absent, so some tests would not be "
        "judged. Pass the saved run of every shard, empty ones too."
    )


def mixed_commits(run: Run) -> str:
    """An error if the run to be judged was merged from runs of several commits, or nothing."""
    if not run.other_commits:
        return ""
    return (
        f"The run pools measurements of different commits, {run.other_commits[0][:10]} and {run.commit[:10]}, which "
        "could hide a change. Use only the runs of one commit, and delete those that an earlier job left."
    )


def skipped(baseline: Run, current: Run, matched: Mapping[str, str]) -> dict[str, str]:
    """The baseline's entries whose tests were skipped or are expected to fail, each with what to tell the user."""
    reasons = {key: why for key, why in current.ungated.items() if why.startswith(("skipped", "xfail"))}
    left = sorted(baseline.tests.keys() - set(matched.values()) - current.tests.keys()) if reasons else []
    return {
        test_id: f"It is in the baseline but was not measured ({reasons[node]}). Make it run, or remove its entry."
        for test_id in left
        for node in enclosing(test_id)
        if node in reasons
    }


def ungated_tests(baseline: Run, current: Run) -> dict[str, str]:
    """The tests that gave nothing to gate. A skipped module or folder counts only if the baseline has tests in it."""
    held = _held(baseline)
    return {key: why for key, why in current.ungated.items() if "::" in key or key in held}


def idle_shard(baseline: Run, current: Run) -> str:
    """An error if a shard skipped all its marked tests, as a runner that has lost its GPU does; else nothing."""
    idle = {key for key, why in current.ungated.items() if why == IDLE_SHARD}
    if not idle or not (lost := idle & _held(baseline)):
        return ""
    return f"A shard skipped all its marked tests, such as {min(lost)}. Check that its runner has a GPU."


def unclaimed(baseline: Run, current: Run, matched: Mapping[str, str]) -> Iterator[str]:
    """Baseline entries that nothing was compared with, unless their test was skipped or could not be measured."""
    excused = {*current.ungated, *(test_id for test_id, entry in current.tests.items() if not entry.timed)}
    for test_id in sorted(baseline.tests.keys() - set(matched.values())):
        if excused.isdisjoint(enclosing(test_id)):
            yield test_id


def nothing_compared(baseline: Run, current: Run) -> str:
    if not current.tests and (ungated := ungated_tests(baseline, current)):
        test_id, why = next(iter(ungated.items()))
        return f"Nothing was compared: no marked test gave any times ({test_id}: {why})."
    if not current.tests:
        return "Nothing was compared: no test marked gpu_profile was selected."
    if not baseline.tests:
        return "Nothing was compared: the baseline holds no timed test. Record one with --rocprof-update."
    return (
        f"Nothing was compared: no measured test is in the baseline. The run has {min(current.tests)!r}, for example, "
        f"and the baseline {min(baseline.tests)!r}. Check that it is the right baseline and that pytest's rootdir is "
        "the same, or record new tests with --rocprof-update."
    )


def _held(baseline: Run) -> set[str]:
    return {node for test_id in baseline.tests for node in enclosing(test_id)}
