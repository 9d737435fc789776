"""Judges a run against a baseline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..model.identity import require_same_kind
from ..model.run import Entry, Run, belongs_to
from ..model.samples import Samples
from .comparison import Comparison, Result, Series, Settings, Side, Verdict
from .matching import match_entries

_RANK = list(Verdict).index


def compare_runs(baseline: Run, current: Run, settings: Settings) -> Comparison:
    require_same_kind(baseline, current, "compare")
    matched = match_entries(baseline, current)
    results = [
        _result(test_id, baseline.tests[matched[test_id]] if test_id in matched else Entry(), entry, settings)
        for test_id, entry in current.tests.items()
    ]
    for test_id in baseline.tests.keys() - set(matched.values()) - current.tests.keys() if current.complete else ():
        if not any(belongs_to(test_id, other) for other in current.ungated):
            results.append(Result(test_id, Verdict.MISSING))
    results.sort(key=lambda result: (_RANK(result.verdict), result.id))
    errors = ("Nothing was compared: no test is in the baseline.",) if current.complete and not matched else ()
    tests = {result.id: result for result in results}
    return Comparison(tests, settings, current.backend, current.device, errors, current.warnings, current.ungated)


def _result(test_id: str, old: Entry, new: Entry, settings: Settings) -> Result:
    if new.error or not new.processes:
        return Result(test_id, Verdict.ERROR, reasons=(new.error or "No kernel was timed.",), location=new.location)
    threshold = settings.threshold if new.criteria.threshold is None else new.criteria.threshold
    enough = len(new.processes) >= settings.min_processes
    totals = [_side([p.total for p in entry.processes], entry) for entry in (old, new)]
    total = _series("total", "total", totals[0], totals[1], threshold, enough)
    kernels = []
    for kernel in sorted({kernel for p in old.processes + new.processes for kernel in p.kernels}):
        sides = [_side([p.kernels[kernel] for p in e.processes if kernel in p.kernels], e, kernel) for e in (old, new)]
        kernels.append(_series(kernel.name, "kernel", sides[0], sides[1], threshold, enough))
    kernels.sort(key=lambda series: _RANK(series.verdict))
    worst = [s.verdict for s in kernels if s.verdict in (Verdict.REGRESSED, Verdict.INCONCLUSIVE)]
    return Result(test_id, min([total.verdict, *worst], key=_RANK), total, tuple(kernels), location=new.location)


def _side(samples: Sequence[Samples], entry: Entry, kernel: Any = None) -> Side | None:
    if not samples:
        return None
    p50, p95, p99 = np.median([s.quantiles() for s in samples], axis=0).tolist()
    launches = sum(s.count for s in samples) / sum(p.rounds for p in entry.processes)
    return Side(p50, p95, p99, tuple(samples), launches, kernel)


def _series(name: str, kind: Any, before: Side | None, after: Side | None, threshold: float, enough: bool) -> Series:
    from scipy.stats import mannwhitneyu

    if before is None or after is None:
        return Series(name, kind, Verdict.NEW if before is None else Verdict.MISSING, before, after, threshold)
    old, new = (np.log([max(s.quantiles()[0], 1) for s in side.processes]) for side in (before, after))
    spread = np.sqrt((old.var() * len(old) + new.var() * len(new) + 0.005**2) / (len(old) + len(new) - 1))
    margin, shift = 3 * spread * np.sqrt(1 / len(old) + 1 / len(new)), new.mean() - old.mean()
    change, low, high = np.expm1([shift, shift - margin, shift + margin]).tolist()
    pooled = [np.concatenate([s.ns for s in side.processes]) for side in (after, before)]
    p_value = float(mannwhitneyu(*pooled, alternative="greater", method="asymptotic").pvalue)
    verdict = Verdict.UNCHANGED if high <= threshold else Verdict.INCONCLUSIVE
    if change > threshold and low > 0 and p_value < 0.05 and enough:
        verdict = Verdict.REGRESSED
    elif change < -threshold and high < 0:
        verdict = Verdict.IMPROVED
    return Series(name, kind, verdict, before, after, threshold, "p50", change, (low, high), p_value, float(margin))
