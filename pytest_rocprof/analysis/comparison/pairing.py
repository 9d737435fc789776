"""Which of a test's series in the baseline each current one is compared with."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple, TypeVar

from ...model.kernel import Kernel
from ...model.names import matches
from ...model.run import Entry
from ...model.samples import Samples
from ..samples import pool
from .values import Settings

#: Three ticks of a 25 MHz GPU timer. A smaller difference between two medians can be rounding alone.
DEFAULT_FLOOR_NS = 120

#: A time is material to a test if it is more than this share of the slowdown that its total is allowed.
MATERIAL = 0.1

#: Kernels count as overlapping where the GPU is busy for this much less than their sum. Timers alone can give less.
_LEAST_OVERLAP = 0.01

_Key = TypeVar("_Key")


class Track(NamedTuple):
    """One series in one run: its samples and the number of rounds, in each process that has it."""

    samples: tuple[Samples, ...]
    rounds: tuple[int, ...]
    entry: Entry
    #: The launch shapes that it covers, the most launched first.
    kernels: tuple[Kernel, ...] = ()


class Pair(NamedTuple):
    name: str
    kind: Literal["total", "busy", "host", "kernel", "copy"]
    old: Track | None
    new: Track | None
    threshold: float
    floor_ns: int
    #: The marker names this kernel, so it has to be shown to be within its threshold however small it is.
    singled_out: bool = False
    #: A rise of each launch by less than this is too little to matter. Unlike the floor, it excuses no extra launch.
    negligible_ns: float = 0.0


def pair_series(old: Entry, new: Entry, settings: Settings) -> list[Pair]:
    """The total first; then busy time and host time where they count, the kernels and the copies."""
    criteria = new.criteria
    threshold, floor_ns = threshold_of(new, settings), floor_of(new, settings)

    def whole(kind: Literal["total", "busy", "host"]) -> Pair:
        before, after = (_track(entry, [[getattr(p, kind)] for p in entry.processes]) for entry in (old, new))
        return Pair(
            kind, kind, before, _thinned_like(before, after) if before and after else after, threshold, floor_ns
        )

    pairs = [whole("total")]
    if records(old, "busy") and records(new, "busy") and (overlaps(old) or overlaps(new)):
        pairs.append(whole("busy"))
    if "host" in (*settings.gate, *criteria.gate) and records(old, "host") and records(new, "host"):
        pairs.append(whole("host"))

    kernels = [by_key([process.kernels for process in entry.processes]) for entry in (old, new)]
    rounds = [tuple(process.rounds for process in entry.processes) for entry in (old, new)]
    steady = {k for k, found in kernels[1].items() if len(found) == len(new.processes)}
    if old.processes:
        steady = {k for k in steady if len(kernels[0].get(k, ())) == len(old.processes)}
    for name, before, after in pair_kernels(kernels[0], kernels[1], steady):
        globs = criteria.kernel_thresholds
        own = next((value for glob, value in globs if matches(name, glob)), None) if globs else None
        tracks = (
            _kernel_track(old, before, kernels[0], rounds[0]) if old.processes else None,
            _kernel_track(new, after, kernels[1], rounds[1]),
        )
        pairs.append(Pair(name, "kernel", *tracks, threshold if own is None else own, floor_ns, own is not None))

    for name in sorted({name for process in old.processes + new.processes for name in process.copies}):
        copies = [_track(entry, [[process.copies.get(name)] for process in entry.processes]) for entry in (old, new)]
        negligible_ns = _negligible_ns(old, copies[0], threshold)
        pairs.append(Pair(name, "copy", copies[0], copies[1], threshold, floor_ns, negligible_ns=negligible_ns))
    return pairs


def _negligible_ns(old: Entry, copies: Track | None, threshold: float) -> float:
    """A small copy's time is the latency of the driver and the host, which drifts with the machine's load."""
    if copies is None:
        return 0.0
    per_round = sum(samples.count for samples in copies.samples) / sum(copies.rounds)
    return MATERIAL * threshold * min(process.total.median for process in old.processes) / max(per_round, 1)


def _thinned_like(old: Track, new: Track) -> Track:
    """A format 1 baseline has no exact means, so the current ones must be estimated with the same bias."""
    kept = [len(each.ns) for each in old.samples if each.mean_ns is None and len(each.ns) < each.count]
    if not kept:
        return new
    return new._replace(samples=tuple(Samples(each.thinned(min(kept)).ns, each.count) for each in new.samples))


def threshold_of(entry: Entry, settings: Settings) -> float:
    return settings.threshold if entry.criteria.threshold is None else entry.criteria.threshold


def floor_of(entry: Entry, settings: Settings) -> int:
    return next(ns for ns in (entry.criteria.floor_ns, settings.floor_ns, DEFAULT_FLOOR_NS) if ns is not None)


def records(entry: Entry, what: Literal["busy", "host"]) -> bool:
    """Whether any process has these samples. An entry with no processes lacks nothing."""
    return not entry.processes or any(getattr(process, what) for process in entry.processes)


def overlaps(entry: Entry) -> bool:
    differing = [(p.busy, p.total) for p in entry.processes if p.busy and p.busy is not p.total and p.busy != p.total]
    return any(busy.median < (1 - _LEAST_OVERLAP) * total.median for busy, total in differing)


def pair_kernels(
    old: Collection[Kernel], new: Collection[Kernel], exact: Collection[Kernel]
) -> Iterator[tuple[str, list[Kernel], list[Kernel]]]:
    """The `exact` kernels pair with themselves. All other shapes of one name, on either side, make one pair."""
    loose: dict[str, tuple[list[Kernel], list[Kernel]]] = defaultdict(lambda: ([], []))
    for kernel in sorted(exact):
        yield kernel.name, [kernel], [kernel]
    for side, kernels in enumerate((old, new)):
        for kernel in kernels:
            if kernel not in exact:
                loose[kernel.name][side].append(kernel)
    for name, (before, after) in sorted(loose.items()):
        yield name, before, after


def by_key(processes: Sequence[Mapping[_Key, Samples]]) -> dict[_Key, dict[int, Samples]]:
    found: dict[_Key, dict[int, Samples]] = defaultdict(dict)
    for position, series in enumerate(processes):
        for key, samples in series.items():
            found[key][position] = samples
    return found


def _kernel_track(
    entry: Entry, shapes: list[Kernel], found: Mapping[Kernel, Mapping[int, Samples]], rounds: tuple[int, ...]
) -> Track | None:
    if len(shapes) == 1:
        samples = found[shapes[0]]
        held = rounds if len(samples) == len(rounds) else tuple(rounds[position] for position in samples)
        return Track(tuple(samples.values()), held, entry, (shapes[0],))
    shapes = sorted(shapes, key=lambda shape: (-sum(each.count for each in found[shape].values()), shape))
    pieces = [[found[shape][i] for shape in shapes if i in found[shape]] for i in range(len(entry.processes))]
    return _track(entry, pieces, tuple(shapes))


def _track(entry: Entry, pieces: Sequence[Sequence[Samples | None]], kernels: tuple[Kernel, ...] = ()) -> Track | None:
    found = [([each for each in some if each], p.rounds) for some, p in zip(pieces, entry.processes, strict=True)]
    present = [(pool(some), rounds) for some, rounds in found if some]
    if not present:
        return None
    samples, rounds = zip(*present, strict=True)
    return Track(samples, rounds, entry, kernels)
