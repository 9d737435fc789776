"""What a marked test asks for, as the measuring process reports it to the gate."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ...model.criteria import Criteria
from ...model.rounds import KernelFilter
from ...store.decoding import decode_criteria


@dataclass(frozen=True)
class Spec:
    """A marker's arguments; None leaves the choice to the session."""

    criteria: Criteria = field(default_factory=Criteria)
    keep: KernelFilter = field(default_factory=KernelFilter)
    rounds: int | None = None
    warmup: int | None = None
    max_time_ns: int | None = None
    timeout_s: float | None = None
    counters: tuple[str, ...] = ()
    cold_cache: bool | None = None
    #: As in `Entry`, but of the test as a whole.
    inputs: str = ""
    location: tuple[str, int] | None = None
    #: What is wrong with the marker or the id. Such a test is not measured.
    problem: str = ""

    @classmethod
    def from_json(cls, values: dict[str, Any]) -> Spec:
        """The inverse of `dataclasses.asdict`."""
        rebuilt: dict[str, Any] = {
            "criteria": decode_criteria(values["criteria"]),
            "keep": KernelFilter(**{name: tuple(globs) for name, globs in values["keep"].items()}),
            "counters": tuple(values["counters"]),
            "location": values["location"] and tuple(values["location"]),
        }
        return cls(**(values | rebuilt))
