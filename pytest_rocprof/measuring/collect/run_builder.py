"""Gathers the samples of successive processes into a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from ...model.device import Device
from ...model.merge import merge_entries
from ...model.run import Entry
from ..ipc.spec import Spec, entry_id
from .entries import Outcome


@dataclass
class RunBuilder:
    """What has been measured so far. Every table goes by test id."""

    specs: dict[str, Spec] = field(default_factory=dict)
    #: The entries of each measured test, by the name of the region, call or case.
    regions: dict[str, dict[str, Entry]] = field(default_factory=dict)
    failures: dict[str, Outcome] = field(default_factory=dict)
    device: Device | None = None
    #: The marked tests of all shards.
    marked: set[str] = field(default_factory=set)
    #: Whether an option, a conftest or a plugin deselected a marked test.
    deselected: bool = False

    def select(self, specs: Mapping[str, Spec]) -> None:
        for test_id, spec in specs.items():
            known = self.specs.setdefault(test_id, spec)
            if known.inputs != spec.inputs:
                # Values that differ between processes, such as unseeded random ones, identify nothing.
                self.specs[test_id] = replace(known, inputs="")

    def add(self, outcomes: Mapping[str, Outcome]) -> None:
        if self.device is None:
            devices = Counter(sample.device for each in outcomes.values() for sample in each.samples.values())
            self.device = next((device for device, _ in devices.most_common(1)), None)
        for test_id, outcome in outcomes.items():
            outcome = self._inconsistency(test_id, outcome) or outcome
            if not outcome.samples:
                self.fail(test_id, outcome)
                continue
            known = self.regions.setdefault(test_id, {})
            for name, (entry, _) in outcome.samples.items():
                known[name] = merge_entries(test_id, [known[name], entry]) if name in known else entry
            for warning in outcome.warnings:
                self.warn([test_id], warning)

    def fail(self, test_id: str, outcome: Outcome) -> None:
        self.failures[test_id] = outcome
        self.regions.pop(test_id, None)

    def warn(self, test_ids: Iterable[str], warning: str) -> None:
        for test_id in test_ids:
            for name, entry in self.regions.get(test_id, {}).items():
                self.regions[test_id][name] = replace(entry, warnings=tuple(dict.fromkeys((*entry.warnings, warning))))

    def entries(self) -> dict[str, Entry]:
        entries = {
            test_id: Entry(error=outcome.error, location=self.specs[test_id].location)
            for test_id, outcome in self.failures.items()
            if outcome.error
        }
        for test_id, regions in self.regions.items():
            spec = self.specs[test_id]
            for name, entry in regions.items():
                entries[entry_id(test_id, name)] = replace(
                    entry,
                    criteria=entry.criteria if entry.case else spec.criteria,
                    inputs=spec.inputs_of(name),
                    location=spec.location,
                    cold_cache=bool(spec.cold_cache),
                )
        return dict(sorted(entries.items()))

    def owners(self) -> dict[str, str]:
        """The test id of each entry id."""
        measured = {entry_id(test_id, name): test_id for test_id, names in self.regions.items() for name in names}
        return measured | {test_id: test_id for test_id in self.failures}

    def _inconsistency(self, test_id: str, outcome: Outcome) -> Outcome | None:
        """An error if the outcome does not fit with what earlier processes measured."""
        repeats_all = outcome.samples and test_id in self.regions and not outcome.some_cases
        if repeats_all and (odd := self.regions[test_id].keys() ^ outcome.samples.keys()):
            return Outcome(
                error=f'only some of its processes measured "{max(odd)}", so no suspect could be confirmed. '
                "Make the test enter the same regions whether it runs alone or after others."
            )
        for entry, device in outcome.samples.values():
            if entry.processes and device != self.device:
                return Outcome(
                    error=f"it ran on {device}, and other measurements on {self.device}. A run holds one kind of "
                    "device: hide the others, or gate each kind in a session of its own."
                )
        return None
