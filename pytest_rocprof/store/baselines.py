"""Where baselines live: one `.json` file, or a folder with a file for each kind of device."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import MismatchError, UsageError
from ..model.identity import OVERRIDE, describe, differs_only_in_device, is_guess, same_kind
from ..model.run import Run
from .encoding import encode
from .files import locked, replace_text
from .runs import holds_resources, read_run

DEFAULT_FOLDER = "gpu-baselines"


class Baselines:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._is_file = _is_json(path) and not path.is_dir()
        if path.is_file() and not self._is_file:
            raise UsageError(f"a baseline is a .json file or a folder, and {path} is neither. Name one of those.")
        self._read: dict[Path, Run] = {}

    def files(self) -> list[Path]:
        if self._is_file:
            return [self.path] if self.path.exists() else []
        return sorted(file for file in self.path.glob("*") if _is_json(file) and not holds_resources(file))

    def covers(self, file: Path) -> bool:
        """Whether a file of this name would be read as a baseline."""
        place = file.resolve() if self._is_file else file.resolve().parent
        return place == self.path.resolve() and _is_json(file)

    def keep_clear_of(self, outputs: Iterable[Path]) -> None:
        for file in filter(self.covers, outputs):
            raise UsageError(f"{file} would be taken for a baseline. Write it somewhere else.")

    def check(self) -> None:
        """If there is only one baseline, read it now, so that damage is found before any time is spent measuring."""
        if len(files := self.files()) == 1:
            self._run(files[0])

    def find(self, like: Run, *, allow_other_device: bool = False) -> Path:
        """The file of the baseline for the device and backend of `like`."""
        if file := self._holding(like):
            return file
        others = [file for file in self.files() if differs_only_in_device(self._run(file), like)]
        if allow_other_device and len(others) == 1:
            return others[0]
        advice = "Record one there with --rocprof-update, and commit it."
        if others:
            advice += (
                f" To compare with another device's anyway, {'name its file and ' * (len(others) > 1)}add {OVERRIDE}."
            )
        raise self._mismatch(like, advice)

    def load(self, like: Run, *, allow_other_device: bool = False) -> Run:
        return self._run(self.find(like, allow_other_device=allow_other_device))

    def candidates(self, like: Run, *, allow_other_device: bool = False) -> list[Run]:
        """The baseline for `like`, if there is one; or all of them, if `like` has not shown its device yet."""
        if not any(entry.processes for entry in like.tests.values()):
            return list(map(self._run, self.files()))
        try:
            return [self.load(like, allow_other_device=allow_other_device)]
        except MismatchError:
            return []

    def update(self, like: Run, change: Callable[[Run | None], Run]) -> Path:
        """Apply `change` to the baseline as it is now, so that two updates at once lose nothing."""
        self._read.clear()
        with locked(self._usual_file(like)):
            file = self._holding(like) or self._free_file(like)
            old = self._run(file) if file.exists() else None
            new = change(old)
            if new is not old:
                replace_text(file, encode(new))
            self._read.clear()
        return file

    def _usual_file(self, like: Run) -> Path:
        return self.path if self._is_file else self.path / _file_name(like)

    def _holding(self, like: Run) -> Path | None:
        """The file for this kind of device. One that matches for certain comes before one that is only assumed to."""
        usual, guesses = self._usual_file(like), []
        for file in sorted(self.files(), key=lambda file: file != usual):
            if same_kind(self._run(file), like):
                if not is_guess(self._run(file), like):
                    return file
                guesses.append(file)
        if len(guesses) > 1:
            raise MismatchError(
                f"both {guesses[0]} and {guesses[1]} could be the baseline for {describe(like)}. "
                "Name the right file as the baseline and update it once, which records the device's PCI id."
            )
        return guesses[0] if guesses else None

    def _free_file(self, like: Run) -> Path:
        file = self._usual_file(like)
        if self._is_file and file.exists():
            raise self._mismatch(like, "Name another file, or a folder, which holds a baseline for each kind.")
        while file.exists():
            file = file.with_stem(file.stem + "_")
        return file

    def _run(self, file: Path) -> Run:
        if file not in self._read:
            self._read[file] = read_run(file)
        return self._read[file]

    def _mismatch(self, like: Run, advice: str) -> MismatchError:
        held = "; ".join(describe(self._run(file)) for file in self.files())
        others = f" It holds: {held}." if held else ""
        return MismatchError(f"{self.path} has no baseline for {describe(like)}.{others} {advice}")


def _is_json(path: Path) -> bool:
    return path.name.lower().endswith((".json", ".json.gz"))


def _file_name(run: Run) -> str:
    device = run.device
    units = f"{device.compute_units}cu" if device.compute_units else ""
    words = re.findall(r"[a-z0-9]+", f"{device.product[:80]} {device.architecture[:40]} {units} {run.backend}".lower())
    return "-".join(word for word in words if word not in ("r", "tm")) + ".json"
