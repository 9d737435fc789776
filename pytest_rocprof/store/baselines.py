"""Where baselines live: one `.json` file, or a folder with a file for each kind of device."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from ..errors import MismatchError, UsageError
from ..model.identity import describe, same_kind
from ..model.run import Run
from .encoding import encode
from .files import locked, replace_text
from .runs import read_run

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
        return sorted(filter(_is_json, self.path.glob("*")))

    def keep_clear_of(self, outputs: Iterable[Path]) -> None:
        for file in outputs:
            place = file.resolve() if self._is_file else file.resolve().parent
            if place == self.path.resolve() and _is_json(file):
                raise UsageError(f"{file} would be taken for a baseline. Write it somewhere else.")

    def check(self) -> None:
        """Meet damage before any time is spent on measuring, where it is already clear which file will be used."""
        if len(files := self.files()) == 1:
            self._run(files[0])

    def load(self, like: Run) -> Run:
        """The baseline for the device and backend of `like`."""
        file = self._file_for(like)
        if not file.exists():
            raise self._mismatch(like, "Record one there with --rocprof-update, and commit it.")
        return self._run(file)

    def candidates(self, like: Run) -> list[Run]:
        """The baseline for `like`, if there is one; or all of them, while nothing has shown its device."""
        if not any(entry.processes for entry in like.tests.values()):
            return list(map(self._run, self.files()))
        return [self._run(file)] if (file := self._file_for(like)).exists() else []

    def update(self, like: Run, change: Callable[[Run | None], Run]) -> Path:
        """Apply `change` to the baseline as it is now, so that two updates at once lose nothing."""
        self._read.clear()
        with locked(self.path if self._is_file else self.path / _file_name(like)):
            file = self._file_for(like)
            old = self._run(file) if file.exists() else None
            new = change(old)
            if new is not old:
                replace_text(file, encode(new))
            self._read.clear()
        return file

    def _file_for(self, like: Run) -> Path:
        """The file that holds this kind of device, or a free name for one."""
        usual = self.path if self._is_file else self.path / _file_name(like)
        for file in sorted(self.files(), key=lambda file: file != usual):
            if same_kind(self._run(file), like):
                return file
        if self._is_file and usual.exists():
            raise self._mismatch(like, "Name another file, or a folder, which holds a baseline for each kind.")
        while usual.exists():
            usual = usual.with_stem(usual.stem + "_")
        return usual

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
