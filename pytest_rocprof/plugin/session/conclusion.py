"""The end of a session: its summary, the files that it writes, and its exit status."""

from __future__ import annotations

import os
import shlex
import warnings
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import pytest

from ...analysis.comparison.runs import unchanged_tests
from ...analysis.comparison.values import Comparison, Verdict
from ...analysis.resources import joined
from ...errors import RocprofError
from ...measuring.git import stamped
from ...model.run import BASELINE_PROCESSES, Run, marked_partial
from ...model.units import plural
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
from .measurement import Measurement

_RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED, pytest.ExitCode.NO_TESTS_COLLECTED)
_NONE_MARKED = (
    "no test marked gpu_profile was collected, so nothing was measured. "
    "Mark one, or find out why they were skipped, ignored or deselected."
)


class LooksSlowerWarning(pytest.PytestWarning):
    """Some tests look slower, but the measurements could not confirm it."""


def was_interrupted(session: pytest.Session) -> bool:
    """Stopping at --maxfail does not count, as the tests that did run are still judged."""
    option = session.config.option
    most_failures = 1 if getattr(option, "stepwise", False) else option.maxfail or 0
    return session.exitstatus not in _RAN_TO_THE_END and not 0 < most_failures <= session.testsfailed


class Conclusion:
    """Joins the verdicts of the timed tests and of the `gpu_code` tests, given how each fared in the ordinary run."""

    def __init__(self, measurement: Measurement, ledger: Ledger, code: CodeSession, session: pytest.Session) -> None:
        self._measurement, self._choices, self._ledger = measurement, measurement.choices, ledger
        self._config = session.config
        self._run = ledger.settled(measurement.run, measurement.builder.owners())
        # If no marked test is left, a filter must not be taken for the reason where a conftest dropped them.
        if dropped := {} if ledger.seen else measurement.dropped(ledger.uncollected):
            self._run = replace(self._run, ungated={**self._run.ungated, **dropped})
        times = measurement.with_commands(measurement.rejudged(self._run))
        times = replace(times, commits=(times.commits[0], stamped(self._run, self._config.rootpath).commit))
        #: Whether a timed test was selected, or would have been had its module not been skipped.
        self._selected = bool(ledger.seen or self._run.tests or dropped) or measurement.has_lost(ledger.skipped_modules)
        timed = self._selected or measurement.baseline_expects_tests()
        self._stopped = measurement.no_backend and bool(ledger.seen)
        self._code = Part() if self._stopped else code.finish(session, timed=timed)
        # If only gpu_code tests ran, it does not matter whether anything could have been measured.
        self._code_only = self._code.comparison is not None and not timed
        if self._code.comparison and not timed:
            self._comparison = replace(
                self._code.comparison, ungated={**times.ungated, **self._code.comparison.ungated}
            )
        else:
            self._comparison = joined(replace(times, errors=self._timing_errors(times)), self._code.comparison)
        #: The paragraphs of the terminal summary.
        self.texts = self._summary() + self._code.texts
        #: For stderr. Any of them makes the exit status 4.
        self.errors = [*self._comparison.errors, *self._code.errors]
        if (count := self._comparison.counts[Verdict.ERROR]) and (self._code_only or not measurement.error):
            self.errors.append(f"{plural(count, 'test')} could not be measured or judged; see above.")

    def exit_status(self, of_pytest: int) -> int:
        if self.errors:
            return pytest.ExitCode.USAGE_ERROR
        if self._comparison.outcome == "failed" and not self._choices.warn_only and not self._choices.update_mode:
            # A missing test has no pytest item to fail, and another plugin may have turned a failure into a pass.
            return pytest.ExitCode.TESTS_FAILED
        return of_pytest

    def write(self) -> None:
        """Write the baseline, the saved run and the reports. If one cannot be written, the others still are."""
        measurement, choices = self._measurement, self._choices
        run = stamped(self._ledger.storable(self._run, measurement.builder.owners()), self._config.rootpath)
        if (choices.update_mode or measurement.first_baseline) and not measurement.error and not self._code_only:
            self._attempt(partial(self._update, run))
        if choices.save:
            self._attempt(partial(self._save, run, choices.save))
        for path in choices.reports:
            self._attempt(partial(self._report, run, path))
        if choices.timelines and measurement.builder.regions:
            self.texts.append(log_safe(f"Timelines are in {choices.timelines}; open them in Perfetto."))
        if not choices.update_mode:
            self._tell_ci()

    def _timing_errors(self, times: Comparison) -> tuple[str, ...]:
        measurement, run = self._measurement, self._run
        if not self._selected:
            return (measurement.error or _NONE_MARKED,) if measurement.expects_tests() else ()
        if measurement.error:
            return (measurement.error,)
        if measurement.no_baseline:
            return (f"nothing was compared: {measurement.no_baseline} {self._how_to_accept()}",)
        if not run.tests and "failed" in run.ungated.values():
            return ()  # Those failures already explain why nothing was compared.
        if not run.tests and not measurement.gates and not run.shard_count:
            return ("every marked test was skipped or is expected to fail, so nothing was measured.",)
        return times.errors

    def _how_to_accept(self) -> str:
        choices, here = self._choices, self._config.invocation_params.dir
        saved, baseline = (os.path.relpath(path or "", here) for path in (choices.save, choices.baselines.path))
        command = shlex.join(["rocprof-gate", "accept", saved, f"--baseline={baseline}"])
        return f"Or use this run, which was saved in full: `{command}`"

    def _summary(self) -> list[str]:
        choices, comparison, code = self._choices, self._comparison, self._code
        verbose = getattr(self._config.option, "verbose", 0) > 0
        summary = partial(comparison_summary, details=choices.warn_only, verbose=verbose, warn_only=choices.warn_only)
        of_code = [summary(code.comparison)] if code.comparison and code.worth_a_summary else []
        if self._code_only:
            return of_code
        if not self._selected:
            return ["No marked test was selected, so nothing was measured."]
        if self._measurement.error:
            return ["No backend is usable, so no test was run."] if self._stopped else of_code
        if self._measurement.gates:
            return [summary(comparison)]  # This covers both kinds of test.
        # These failures failed no test, so they have not been shown yet.
        waived = filter(comparison.fails, comparison.tests.values()) if choices.warn_only or choices.update_mode else ()
        return [
            run_table(self._run, verbose=verbose),
            *(failure_message(each, comparison) for each in waived),
            *of_code,
        ]

    def _attempt(self, action: Callable[[], str | None]) -> None:
        try:
            if text := action():
                self.texts.append(log_safe(text))
        except (RocprofError, OSError) as error:
            self.errors.append(str(error))

    def _update(self, run: Run) -> str:
        choices = self._choices
        only = [test_id for test_id in choices.update_only if test_id not in self._code.updated]
        if choices.update_only and not only:
            return ""
        unchanged = partial(unchanged_tests, settings=choices.settings)
        mode = choices.update_mode or "replace"
        done = record(choices.baselines, run, unchanged, mode=mode, prune=choices.prune, only=only)
        return f"{FIRST_BASELINE}\n{done}" if self._measurement.first_baseline and done.file else str(done)

    def _save(self, run: Run, path: Path) -> str:
        settings = self._choices.settings
        if self._choices.save_partial:
            run = marked_partial(run, settings.processes or min(BASELINE_PROCESSES, settings.max_processes))
        save_run(settings.saved_in(run), path, is_baseline=self._choices.baselines.covers(path))
        return f"Saved the run to {path}."

    def _report(self, run: Run, path: Path) -> str:
        write_report(path, self._comparison if self._judged else None, run, warn_only=self._choices.warn_only)
        return f"Wrote {path}."

    @property
    def _judged(self) -> bool:
        """Whether there is a verdict to report, and not only a profile."""
        gated = self._measurement.gates or self._code.gated or self._code_only
        return gated or self._comparison.outcome != "passed" or bool(self._comparison.unconfirmed)

    def _tell_ci(self) -> None:
        """Annotate the job, and keep pytest's last line and JUnit file from showing a plain pass."""
        config, comparison, warn_only = self._config, self._comparison, self._choices.warn_only
        if lines := annotations_here(comparison, root=config.rootpath, warn_only=warn_only):
            self.texts.append("\n".join(lines))
        if self._judged:
            self._attempt(partial(junit_file.amend, config, comparison, warn_only=warn_only))
        if comparison.unconfirmed:
            # A warning turns the last line yellow. This one bypasses the filters, so `-W error` cannot raise it.
            file, line = comparison.unconfirmed[0].location or ("", 0)
            message = LooksSlowerWarning(overview.unconfirmed(comparison))
            warning = warnings.WarningMessage(message, LooksSlowerWarning, file, line)
            details = {"warning_message": warning, "when": "runtest", "nodeid": "", "location": None}
            config.hook.pytest_warning_recorded.call_historic(kwargs=details)
