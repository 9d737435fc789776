"""Pairs a program's tests with its own measurements of a competitor, which become their references."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

from ...errors import UsageError
from .entries import Outcome

#: What separates the parts of `softmax::n=64, provider=torch`, `BM_gemm/1024` and `time_ms[M=1,N=2]`.
_SEPARATORS = re.compile(r"(::|, ?| #|[/()\[\]])")


def is_reference(test_id: str, part: str) -> bool:
    return part in _SEPARATORS.split(test_id)


def pair_references(ids: Collection[str], part: str) -> dict[str, str]:
    """Map each id that lacks `part` to its reference: the id that differs only by having it. "" means there is none."""
    parts = {test_id: _SEPARATORS.split(test_id) for test_id in ids}
    references = {test_id for test_id in ids if is_reference(test_id, part)}
    # Each provider may have a callable of its own, as in `gemm::provider=ours` and `torch.mm::provider=torch`.
    endings = Counter(test_id.partition("::")[2] for test_id in references)
    by_ending = {end: test_id for test_id in references if endings[end := test_id.partition("::")[2]] == 1 and end}
    pairs = {}
    for test_id, own in parts.items():
        if test_id not in references:
            swapped = ["".join([*own[:at], part, *own[at + 1 :]]) for at in range(0, len(own), 2)]
            found = [other for other in swapped if other in references]
            found += [by_ending.get(other.partition("::")[2], "") for other in swapped]
            pairs[test_id] = next(filter(None, found), "")
    if ids and not any(pairs.values()):
        problem = "no other id differs from such an id in that part alone" if references else "no id has that part"
        raise UsageError(f"--reference={part} pairs no tests: {problem}. One of the ids is {min(references or ids)}")
    return pairs


def with_references(
    outcomes: Mapping[str, Outcome], pairs: Mapping[str, str], min_speedup: float | None
) -> dict[str, Outcome]:
    """The outcomes of the tests in `pairs`, each holding its reference's times from the same process."""
    return {
        test_id: _joined(outcomes[test_id], outcomes.get(reference), min_speedup)
        for test_id, reference in pairs.items()
        if test_id in outcomes
    }


def _joined(subject: Outcome, reference: Outcome | None, min_speedup: float | None) -> Outcome:
    if not subject.samples or not (entry := subject.samples[""].entry).processes:
        return subject
    if reference is None or not reference.samples:
        why = f"its reference could not be measured: {reference.error}" if reference else "it has no reference."
        if min_speedup:
            return Outcome(error=f"--min-speedup cannot be checked, because {why}")
        return replace(subject, warnings=(f"No speed-up is shown, because {why}",)) if reference else subject
    theirs = reference.samples[""].entry.processes[0]
    entry = replace(entry, processes=tuple(replace(p, reference=theirs.busy or theirs.total) for p in entry.processes))
    return replace(subject, samples={"": subject.samples[""]._replace(entry=entry)})
