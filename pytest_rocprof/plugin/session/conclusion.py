"""From a session's measurements to its tests' verdicts, its files, its summary and its exit status."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import pytest

from ...analysis.comparison.runs import unchanged_tests
from ...analysis.comparison.values import Comparison, Result, Verdict
from ...analysis.resources import joined
from ...errors import RocprofError
from ...measuring.git import stamped
from ...model.run import BASELINE_PROCESSES, Run, marked_partial, with_gate
from ...model.units import plural
from ...reports import junit
from ...reports.annotations import annotations_here
from ...reports.content import overview
from ...reports.files import write_report
from ...reports.terminal import comparison_summary, failure_message, run_table
from ...reports.text import log_safe
from ...store import save_run
from ...store.updating import FIRST_BASELINE, record
from ..code.session import CodeSession, Part
from ..ledger import Ledger
from . import junit_file
from .commands import with_commands
from .enforcer import Notice, Orders
from .measurement import Measurement

_RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
_MOST_MESSAGES = 10
_NONE_MARKED = (
    "no test marked gpu_profile was collected, so nothing was measured. "
    "Mark one, or find out why they were skipped, ignored or deselected."
)
_NOT_TAKEN = (
    "not measured: the session seemed to have only gpu_code tests. Run it without xdist, add `and not gpu_profile` "
    "to -m, or mention gpu_profile in the test's file."
)


class LooksSlowerWarning(pytest.PytestWarning):
    """Some tests look slower, but the measurements could not confirm it."""


@dataclass
class Conclusion:
    status: int
    texts: list[str] = field(default_factory=list)
    #: For stderr. Any of them makes the exit status 4.
    errors: list[str] = field(default_factory=list)

    def attempt(self, action: Callable[[], str | None]) -> None:
        """Write one file. If that fails, the others are still written."""
        try:
            if text := action():
                self.texts.append(log_safe(text))
        except (RocprofError, OSError) as error:
            self.errors.append(str(error))


def orders_of(measurement: Measurement) -> Orders:
    tally, comparison = measurement.tally, _presented(measurement, measurement.comparison)
    results: dict[str, dict[str, Result]] = defaultdict(dict)
    for entry_id, test_id in ({} if measurement.error else tally.owners()).items():
        if entry_id in comparison.tests:
            results[test_id][entry_id.removeprefix(test_id).removeprefix("::")] = comparison.tests[entry_id]

    def fails(result: Result) -> bool:
        return result.verdict is Verdict.ERROR or (comparison.fails(result) and not measurement.choices.update_mode)

    def notice(test_id: str) -> Notice:
        mine = results[test_id]
        backend = measurement.run.backend
        return Notice(
            failure=_failure(list(filter(fails, mine.values())), comparison),
            fatal=test_id in tally.failures and tally.failures[test_id].fatal,
            regions=list(mine) if test_id in tally.regions else None,
            inputs=tally.specs[test_id].inputs,
            properties=[pair for name, r in mine.items() for pair in junit.properties(r, backend=backend, region=name)],
        )

    tests = () if measurement.error else (*tally.regions, *tally.failures)
    error = (measurement.error and "not measured: " + measurement.error) if measurement.taken else _NOT_TAKEN
    notices = {test_id: notice(test_id) for test_id in tests}
    return Orders(notices=notices, error=error, stop=measurement.no_backend, warn_only=measurement.choices.warn_only)


def conclude(measurement: Measurement, ledger: Ledger, code: CodeSession, session: pytest.Session) -> Conclusion:
    choices, conclusion = measurement.choices, Conclusion(session.exitstatus)
    most_failures = 1 if getattr(session.config.option, "stepwise", False) else session.config.option.maxfail or 0
    stopped_by_failures = 0 < most_failures <= session.testsfailed
    if session.exitstatus not in _RAN_TO_THE_END and not stopped_by_failures:
        conclusion.texts.append("The session was cut short, so nothing was judged or written.")
        return conclusion
    owners = measurement.tally.owners()
    run = ledger.settled(measurement.run, owners)
    comparison = _presented(measurement, measurement.rejudged(run))
    comparison = replace(comparison, errors=_errors(measurement, ledger, run, comparison))
    timed = bool(ledger.seen or run.tests) or measurement.baseline_expects_tests()
    # Without a backend, a session that has a timed test runs no test at all.
    part = Part() if measurement.no_backend and ledger.seen else code.finish(session, timed=timed)
    if part.comparison and not timed:
        # Only gpu_code tests ran, so it does not matter whether anything could have been measured.
        measurement.error, comparison = (
            "",
            replace(part.comparison, ungated={**comparison.ungated, **part.comparison.ungated}),
        )
    else:
        comparison = joined(comparison, part.comparison)
    conclusion.errors += comparison.errors
    if unmeasured := comparison.counts[Verdict.ERROR] * (not measurement.error):
        conclusion.errors.append(f"{plural(unmeasured, 'test')} could not be measured or judged; see above.")
    conclusion.texts += _summary(measurement, run, comparison, ledger, part, timed) + part.texts
    conclusion.errors += part.errors
    storable = stamped(ledger.storable(run, owners), session.config.rootpath)
    _write(measurement, storable, comparison, conclusion, part, timed)
    if not choices.update_mode:
        lines = annotations_here(comparison, root=session.config.rootpath, warn_only=choices.warn_only)
        conclusion.texts += ["\n".join(lines)] if lines else []
        if comparison.unconfirmed:
            _warn_of_unconfirmed(comparison, session.config)
        if measurement.gates or part.gated or comparison.unconfirmed:
            conclusion.attempt(partial(junit_file.amend, session.config, comparison, warn_only=choices.warn_only))
    if conclusion.errors:
        conclusion.status = pytest.ExitCode.USAGE_ERROR
    elif comparison.outcome == "failed" and not choices.warn_only and not choices.update_mode:
        # A missing test has no pytest item to fail, and another plugin may have turned a failure into a pass.
        conclusion.status = pytest.ExitCode.TESTS_FAILED
    return conclusion


def _failure(results: list[Result], comparison: Comparison) -> str:
    """One message for all the failing cases and regions of a test."""
    messages = [failure_message(result, comparison) for result in results[:_MOST_MESSAGES]]
    if len(results) > _MOST_MESSAGES:
        messages.append(f"And {len(results) - _MOST_MESSAGES:,} more; --rocprof-report=report.html lists them all.")
    return "\n\n".join(messages)


def _warn_of_unconfirmed(comparison: Comparison, config: pytest.Config) -> None:
    """This turns pytest's last line yellow. It bypasses the warning filters, so `-W error` cannot make it fail."""
    file, line = comparison.unconfirmed[0].location or ("", 0)
    warning = warnings.WarningMessage(
        LooksSlowerWarning(overview.unconfirmed(comparison)), LooksSlowerWarning, file, line
    )
    details = {"warning_message": warning, "when": "runtest", "nodeid": "", "location": None}
    config.hook.pytest_warning_recorded.call_historic(kwargs=details)


def _presented(measurement: Measurement, comparison: Comparison) -> Comparison:
    gates = measurement.gates and measurement.choices.against is None
    accepts = gates and not measurement.other_device
    return with_commands(comparison, measurement.tally.owners(), measurement.config, gates=gates, accepts=accepts)


def _errors(measurement: Measurement, ledger: Ledger, run: Run, comparison: Comparison) -> tuple[str, ...]:
    if not ledger.seen and not run.tests:
        if measurement.expects_tests() and (measurement.error or not comparison.ungated):
            return (measurement.error or _NONE_MARKED,)
        return comparison.errors if comparison.ungated else ()
    if measurement.error:
        return (measurement.error,)
    if not run.tests and "failed" in run.ungated.values():
        return ()  # Those failures already explain why nothing was compared.
    if not run.tests and not measurement.gates and not run.shard_count:
        return ("every marked test was skipped or is expected to fail, so nothing was measured.",)
    return comparison.errors


def _summary(
    measurement: Measurement, run: Run, comparison: Comparison, ledger: Ledger, part: Part, timed: bool
) -> list[str]:
    choices, verbose = measurement.choices, getattr(measurement.config.option, "verbose", 0) > 0
    summary = partial(comparison_summary, details=choices.warn_only, verbose=verbose, warn_only=choices.warn_only)
    # Where times are gated, one summary covers both kinds of test.
    compiled = [summary(part.comparison)] if part.comparison and part.worth_a_summary else []
    if part.comparison and not timed:
        return compiled
    if not ledger.seen and not run.tests and not comparison.tests and not comparison.ungated:
        return ["No marked test was selected, so nothing was measured."]
    if measurement.error:
        return ["No backend is usable, so no test was run."] if measurement.no_backend else compiled
    if measurement.gates:
        return [summary(comparison)]
    texts = [run_table(run, verbose=verbose)]
    if choices.warn_only or choices.update_mode:
        texts += [
            failure_message(result, comparison) for result in comparison.tests.values() if comparison.fails(result)
        ]
    return texts + compiled


def _write(
    measurement: Measurement, run: Run, comparison: Comparison, conclusion: Conclusion, part: Part, timed: bool
) -> None:
    choices = measurement.choices

    def update() -> str:
        mode = choices.update_mode or "replace"
        unchanged = partial(unchanged_tests, settings=choices.settings)
        done = record(choices.baselines, run, unchanged, mode=mode, prune=choices.prune, only=only)
        return (f"{FIRST_BASELINE}\n" if measurement.first_baseline and done.file else "") + str(done)

    def save() -> str:
        assert choices.save
        saved = with_gate(run, choices.settings.gate)
        if choices.save_partial:
            saved = marked_partial(saved, choices.settings.processes or BASELINE_PROCESSES)
        save_run(saved, choices.save, is_baseline=choices.baselines.covers(choices.save))
        return f"Saved the run to {choices.save}."

    def report(path: Path) -> str:
        judged = measurement.gates or part.gated or code_only or comparison.outcome != "passed"
        write_report(path, comparison if judged else None, run, warn_only=choices.warn_only)
        return f"Wrote {path}."

    code_only = bool(part.comparison) and not timed
    only = tuple(each for each in choices.update_only if each not in part.updated)
    has_times = not code_only and (only or not choices.update_only)
    if (choices.update_mode or measurement.first_baseline) and not measurement.error and has_times:
        conclusion.attempt(update)
    if choices.save:
        conclusion.attempt(save)
    for path in choices.reports:
        conclusion.attempt(partial(report, path))
    if choices.timelines and measurement.tally.regions:
        conclusion.texts.append(log_safe(f"Timelines are in {choices.timelines}; open them in Perfetto."))
