"""Judges compiled kernels against a baseline. The counts have no noise, so there is no threshold and no statistics."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import replace

from ..model.device import Device
from ..model.kernel import CompiledKernel, full_name, plain_name
from ..model.units import plural
from .comparison.values import Comparison, Result, Settings, Verdict
from .comparison.wording import moved

#: The `backend` of a comparison in which nothing was timed.
RESOURCES = "resources"

#: A kernel fails if one of these rises, or if its occupancy falls.
_GATED = {"vgpr_spills": "VGPR spills", "sgpr_spills": "SGPR spills", "scratch_bytes": "Scratch"}
#: These decide the occupancy, and matter only through it.
_INPUTS = {
    "vgprs": "VGPRs",
    "agprs": "AGPRs",
    "sgprs": "SGPRs",
    "lds_bytes": "LDS",
    "workgroup_size": "The workgroup size",
    "wave_size": "The wave size",
}
_RANKS = {verdict: rank for rank, verdict in enumerate(Verdict)}
_SURPLUS = (
    "The baseline has fewer variants of this kernel, so this one was compared with the most similar. "
    "If the folder also holds an earlier build, as a Triton cache does, empty it and build again"
)

_Key = tuple[str, str]
#: The baseline's kernel, the current one, and whether the former already has a partner.
_Pair = tuple[CompiledKernel | None, CompiledKernel | None, bool]


def judge_kernels(before: Sequence[CompiledKernel], after: Sequence[CompiledKernel], test: str = "") -> list[Result]:
    """A result for each kernel and target on either side. In pytest, its id begins with the test's."""
    old, new = _grouped(before), _grouped(after)
    for was, now in renamed(old.keys(), new.keys()).items():
        old[now] = old.pop(was)
    keys = sorted({*old, *new})
    overloaded = Counter((plain_name(name), architecture) for name, architecture in keys)
    results, uses = [], Counter[str]()
    for name, architecture in keys:
        shown = plain_name(name) if overloaded[plain_name(name), architecture] == 1 else full_name(name)
        label = f"{shown} [{architecture}]"
        for pair in _pairs(old.get((name, architecture), []), new.get((name, architecture), [])):
            uses[label] += 1
            case = label if uses[label] == 1 else f"{label} #{uses[label]}"
            results.append(_judge(f"{test}::{case}" if test else case, case if test else "", *pair))
    return results


def nothing_in_common(before: Sequence[CompiledKernel], after: Sequence[CompiledKernel], results: list[Result]) -> str:
    """The error to report, or "" if at least one kernel was compared."""
    if any(result.verdict not in (Verdict.NEW, Verdict.MISSING) for result in results):
        return ""
    return (
        "no kernel is in both the baseline and this build, so nothing was compared. "
        f"The baseline has {_outline(before)}; this build has {_outline(after)}. "
        "Check the path and the targets, or update the baseline."
    )


def comparison_of(
    results: Iterable[Result], settings: Settings, errors: Sequence[str] = (), ungated: Mapping[str, str] | None = None
) -> Comparison:
    tests = _worst_first(results)
    spilling = sum(result.verdict is Verdict.NEW and bool(result.reasons) for result in tests.values())
    caveats = [f"Warning: {plural(spilling, 'new kernel')} with spills or scratch."] if spilling else []
    return Comparison(
        tests, settings, RESOURCES, Device(), errors=tuple(errors), ungated=ungated or {}, caveats=tuple(caveats)
    )


def joined(timed: Comparison, compiled: Comparison | None) -> Comparison:
    """One comparison for a suite with both kinds of test."""
    if compiled is None:
        return timed
    return replace(
        timed if timed.tests else compiled,
        tests=_worst_first([*timed.tests.values(), *compiled.tests.values()]),
        errors=(*timed.errors, *compiled.errors),
        notes=(*timed.notes, *compiled.notes),
        ungated={**compiled.ungated, **timed.ungated},
        caveats=(*timed.caveats, *compiled.caveats),
    )


def _worst_first(results: Iterable[Result]) -> dict[str, Result]:
    return {result.id: result for result in sorted(results, key=lambda result: _RANKS[result.verdict])}


def _outline(kernels: Sequence[CompiledKernel]) -> str:
    if not kernels:
        return "none"
    targets = ", ".join(sorted({kernel.architecture for kernel in kernels}))
    return f"{plural(len(kernels), 'kernel')} for {targets}, such as {plain_name(kernels[0].name)}"


def _grouped(kernels: Iterable[CompiledKernel]) -> dict[_Key, list[CompiledKernel]]:
    groups = defaultdict(list)
    for kernel in kernels:
        groups[kernel.key].append(kernel)
    return groups


def renamed(old: Set[_Key], new: Set[_Key]) -> dict[_Key, _Key]:
    """Another parameter gives a C++ kernel another symbol. Map each old key to its new one, unless it is ambiguous."""
    gone: dict[_Key, list[_Key]] = defaultdict(list)
    added: dict[_Key, list[_Key]] = defaultdict(list)
    for families, keys in ((gone, old - new), (added, new - old)):
        for name, architecture in keys:
            families[plain_name(name), architecture].append((name, architecture))
    return {was[0]: added[family][0] for family, was in gone.items() if len(was) == len(added[family]) == 1}


def _pairs(old: list[CompiledKernel], new: list[CompiledKernel]) -> Iterator[_Pair]:
    """Pair the variants of a kernel, such as an autotuner's, which nothing but their resources tells apart."""
    if len(old) == len(new) == 1:
        yield old[0], new[0], False
    elif old and new:
        yield from _assigned(old, new)
    else:
        yield from ((kernel, None, False) for kernel in old)
        yield from ((None, kernel, False) for kernel in new)


def _assigned(old: list[CompiledKernel], new: list[CompiledKernel]) -> Iterator[_Pair]:
    """Equal variants pair up first. The rest pair so that the fewest fail, and then so that they differ least."""
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    distance, worse = np.zeros((len(new), len(old))), np.zeros((len(new), len(old)), dtype=bool)
    for field in (*_GATED, "dynamic_stack", "waves_per_simd", *_INPUTS):
        now, was = (np.log1p([getattr(kernel, field) or 0 for kernel in side]) for side in (new, old))
        rise = now[:, None] - was[None, :]
        distance += abs(rise)
        if field not in _INPUTS:
            worse |= rise < 0 if field == "waves_per_simd" else rise > 0
    cost = np.where(distance == 0, -1e9, distance + 1e4 * worse)
    partners = dict(zip(*(side.tolist() for side in linear_sum_assignment(cost)), strict=True))
    for row, kernel in enumerate(new):
        if row in partners:
            yield old[partners[row]], kernel, False
        else:
            # One of two equal copies may have got worse, so a variant that is worse than all before it still fails.
            yield (old[cost[row].argmin()], kernel, True) if worse[row].all() else (None, kernel, False)
    yield from ((old[column], None, False) for column in sorted(set(range(len(old))) - set(partners.values())))


def _judge(result_id: str, case: str, old: CompiledKernel | None, new: CompiledKernel | None, surplus: bool) -> Result:
    if new is None:
        return Result(result_id, Verdict.MISSING, case=case, compiled=True)
    if old is None:
        return Result(result_id, Verdict.NEW, reasons=_warnings(new), case=case, compiled=True)
    if old.usage == new.usage:
        return Result(result_id, Verdict.UNCHANGED, case=case, compiled=True)
    worse, better = _changes(old, new)
    doubts = tuple(_doubts(old, new))
    others = [_moved(label, field, old, new) for field, label in _INPUTS.items() if _rise(field, old, new)]
    if not (worse or better or doubts):
        same = "" if new.waves_per_simd is None else f", still at {plural(new.waves_per_simd, 'wave')} per SIMD"
        rose = any(_rise(field, old, new) > 0 for field in _INPUTS)
        notes = ("; ".join(others) + same,) if rose else ()
        return Result(result_id, Verdict.UNCHANGED, notes=notes, case=case, compiled=True)
    if old.compiler != new.compiler:
        others.append(f"The compiler changed from {old.compiler or 'unknown'} to {new.compiler or 'unknown'}")
    if old.key != new.key:
        others.append(f"It was {full_name(old.name)}")
    return Result(
        result_id,
        Verdict.REGRESSED if worse else Verdict.INCONCLUSIVE if doubts else Verdict.IMPROVED,
        reasons=(*worse, *doubts),
        causes=(*better, *others),
        notes=(_SURPLUS,) if surplus else (),
        case=case,
        compiled=True,
    )


def _changes(old: CompiledKernel, new: CompiledKernel) -> tuple[list[str], list[str]]:
    """What got worse, and what got better."""
    worse: list[str] = []
    better: list[str] = []
    for field, label in _GATED.items():
        if rise := _rise(field, old, new):
            (worse if rise > 0 else better).append(_moved(label, field, old, new))
    if new.dynamic_stack and not old.dynamic_stack:
        worse.append("It now needs a stack of unknown size in scratch, for recursion or a call through a pointer")
    elif old.dynamic_stack and not new.dynamic_stack:
        better.append("It no longer needs a stack of unknown size")
    if rise := _rise("waves_per_simd", old, new):
        text = _moved("Occupancy", "waves_per_simd", old, new) + " waves per SIMD"
        if rise > 0:
            better.append(text)
        elif new.waves_per_simd:
            worse.append(f"{text}, limited by {new.limited_by}")
        else:
            worse.append(f"{text}: it asks for more LDS than a workgroup can have, so it cannot be launched")
    return worse, better


def _doubts(old: CompiledKernel, new: CompiledKernel) -> Iterator[str]:
    """Where a count is unknown, a kernel that may have got worse is not called unchanged."""
    for field, label in _GATED.items():
        if getattr(old, field) is None and getattr(new, field):
            yield f"{label}: {_amount(field, new)} now, and unknown in the baseline"
        elif getattr(old, field) is not None and getattr(new, field) is None:
            yield f"{label}: {_amount(field, old)} in the baseline, and unknown now"
    if None in (old.waves_per_simd, new.waves_per_simd) and any(_rise(field, old, new) > 0 for field in _INPUTS):
        yield f"It needs more resources, and its occupancy on {new.architecture} is unknown, so that may have fallen"


def _warnings(new: CompiledKernel) -> tuple[str, ...]:
    spills = [plural(n, f"{kind} spill") for kind, n in (("VGPR", new.vgpr_spills), ("SGPR", new.sgpr_spills)) if n]
    scratch = [f"{plural(new.scratch_bytes, 'byte')} of scratch"] if new.scratch_bytes else []
    return (f"This new kernel has {' and '.join(spills + scratch)}",) if spills or scratch else ()


def _rise(field: str, old: CompiledKernel, new: CompiledKernel) -> int:
    """0 if either count is unknown."""
    was, now = getattr(old, field), getattr(new, field)
    return 0 if was is None or now is None else int(now - was)


def _moved(label: str, field: str, old: CompiledKernel, new: CompiledKernel) -> str:
    was, now = getattr(old, field), getattr(new, field)
    return moved(label, was, now, (f"{was:,}", _amount(field, new)))


def _amount(field: str, kernel: CompiledKernel) -> str:
    count = getattr(kernel, field)
    return plural(count, "byte") if field.endswith("bytes") else f"{count:,}"
