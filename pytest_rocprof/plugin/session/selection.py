"""--rocprof-only and --rocprof-shard, in the session's ordinary run."""

from __future__ import annotations

import pytest

from ..ids import shard_of, stable_id
from ..options import MARKER


class Selection:
    def __init__(self, only_marked: bool, shard: tuple[int, int] | None) -> None:
        self._only_marked, self._shard = only_marked, shard

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        if left_out := [item for item in items if not self._keeps(item)]:
            config.hook.pytest_deselected(items=left_out)
            items[:] = filter(self._keeps, items)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._shard and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.OK

    def _keeps(self, item: pytest.Item) -> bool:
        if self._only_marked and not item.get_closest_marker(MARKER):
            return False
        return not self._shard or shard_of(stable_id(item), self._shard[1]) == self._shard[0]
