"""The `gpu_profile` fixture."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

import pytest

from ..errors import UsageError
from ..regions import check_name
from .options import CHILD, MARKER

if TYPE_CHECKING:
    from ..measuring.inside.recorder import Recorder

_Parameters = ParamSpec("_Parameters")
_Result = TypeVar("_Result")
_Rounds = Iterable[AbstractContextManager[None]]

#: What a test measured through the fixture, so that the session can check that all of it has a verdict.
MEASURED_NAMES = pytest.StashKey[set[str]]()


class GpuProfile:
    """Says what to measure. When nothing measures, each call runs once, and regions cost nothing."""

    def __init__(self, names: set[str], recorder: Callable[[], Recorder | None]) -> None:
        self._names = names
        self._recorder = recorder

    def __call__(
        self, function: Callable[_Parameters, _Result], /, *args: _Parameters.args, **kwargs: _Parameters.kwargs
    ) -> _Result:
        """Repeat only this call, and return its first result. Await it if `function` is async."""
        return self.measure(partial(function, *args, **kwargs))

    def measure(
        self,
        function: Callable[..., _Result],
        /,
        *args: Any,
        name: str = "",
        setup: Callable[[], object] | None = None,
        **kwargs: Any,
    ) -> _Result:
        """As calling the fixture. `name` tells several apart; `setup` runs before each round and is not measured."""
        if not isinstance(name, str):
            raise UsageError(f"the name of a measurement must be a string, not {name!r}.")
        self._names.add(name)
        recorder = self._recorder()
        rounds = recorder.call_rounds(name) if recorder else [nullcontext()]
        call = partial(function, *args, **kwargs)
        if inspect.iscoroutinefunction(call):
            return cast("_Result", repeat_async(rounds, cast("Callable[[], Awaitable[Any]]", call), setup))
        return repeat(rounds, call, setup)

    @contextmanager
    def region(self, name: str) -> Iterator[None]:
        """Each entry is one round of the region `name`; the first entries are warm-up."""
        check_name(name)
        recorder = self._recorder()
        with recorder.region(name) if recorder else nullcontext():
            yield
        self._names.add(name)


def profile_for(request: pytest.FixtureRequest) -> GpuProfile:
    if not request.node.get_closest_marker(MARKER):
        # Asked for too late to be measured, as through getfixturevalue. The marker makes the session say so.
        request.node.add_marker(MARKER)
    child = request.config.pluginmanager.get_plugin(CHILD)
    return GpuProfile(request.node.stash.setdefault(MEASURED_NAMES, set()), child.recorder if child else lambda: None)


def repeat(rounds: _Rounds, call: Callable[[], _Result], setup: Callable[[], object] | None = None) -> _Result:
    """Only the first result is kept: the others' memory must be free for the next round."""
    first: list[_Result] = []
    for timed in rounds:
        if setup:
            setup()
        with timed:
            result = call()
        if inspect.iscoroutine(result):
            result.close()
            raise UsageError("the measured function returned a coroutine. Pass the async function itself, and await.")
        first = first or [result]
        del result
    return first[0]


async def repeat_async(
    rounds: _Rounds, call: Callable[[], Awaitable[_Result]], setup: Callable[[], object] | None = None
) -> _Result:
    first: list[_Result] = []
    for timed in rounds:
        if setup and inspect.isawaitable(pending := setup()):
            await pending
        with timed:
            result = await call()
        first = first or [result]
        del result
    return first[0]
