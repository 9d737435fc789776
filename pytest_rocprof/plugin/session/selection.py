"""Which tests the ordinary run keeps: --rocprof-only, --rocprof-shard, and what a conftest removed unannounced."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from ..ids import shard_of, stable_id
from ..options import CODE_MARKER, MARKER

_LEFT_OUT = "rocprof_left_out"


class Selection:
    def __init__(self, only_marked: bool, shard: tuple[int, int] | None) -> None:
        self._only_marked, self._shard = only_marked, shard
        self._collected: set[pytest.Item] = set()
        #: The ids of the tests, files and folders that exist but were left out without being deselected.
        self.uncollected: set[str] = set()
        #: The ids of the deselected tests, and whether each has one of our markers.
        self.deselected: dict[str, bool] = {}

    @pytest.hookimpl(wrapper=True)
    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> Generator[None, Any, Any]:
        ignored = yield
        may_hold_tests = collection_path.suffix == ".py" or collection_path.is_dir()
        if ignored and may_hold_tests and not collection_path.name.startswith((".", "__")):
            self.uncollected.add(os.path.relpath(collection_path, config.rootpath))
        return ignored

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected.add(item)

    def pytest_deselected(self, items: Sequence[pytest.Item]) -> None:
        self._collected.difference_update(items)
        self.deselected |= {stable_id(item): _is_marked(item) for item in items}

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if left_out := [item for item in items if not self._keeps(item)]:
            config.hook.pytest_deselected(items=left_out)
            items[:] = filter(self._keeps, items)

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        # A conftest may mark only the tests that it keeps, so the unmarked ones count too.
        removed = self._collected.difference(session.items)
        self.uncollected |= set(map(stable_id, removed))
        self._collected.clear()
        # Under xdist only the workers collect.
        getattr(session.config, "workeroutput", {})[_LEFT_OUT] = sorted(self.uncollected), self.deselected

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        uncollected, deselected = getattr(node, "workeroutput", {}).get(_LEFT_OUT, ((), {}))
        self.uncollected.update(uncollected)
        self.deselected.update(deselected)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._shard and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def _keeps(self, item: pytest.Item) -> bool:
        if self._only_marked and not _is_marked(item):
            return False
        return not self._shard or shard_of(stable_id(item), self._shard[1]) == self._shard[0]


def _is_marked(item: pytest.Item) -> bool:
    return any(map(item.get_closest_marker, (MARKER, CODE_MARKER)))
