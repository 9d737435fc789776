"""Calls a function once in each round. The plain run uses this too, so it imports nothing heavy."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import TypeVar

from ...errors import UsageError

_Result = TypeVar("_Result")
Hook = Callable[[], object] | None
#: For each round, what times it, and the reference if it is the reference's turn.
Turns = Iterable[tuple[AbstractContextManager[None], Hook]]

ONCE: Turns = ((nullcontext(), None),)


def repeat(turns: Turns, call: Callable[[], _Result], setup: Hook = None) -> _Result:
    """Return the first result. The others are dropped at once, so that their memory is free for the next round."""
    __tracebackhide__ = True
    first: list[_Result] = []
    for timed, reference in turns:
        if setup:
            setup()
        with timed:
            result = reference() if reference else call()
        if inspect.iscoroutine(result):
            result.close()
            if reference:
                raise UsageError("the reference is async, so the subject must be too. Await case.measure(function).")
            raise UsageError("the measured function returned a coroutine. Pass the async function itself, and await.")
        first = first or [result]  # type: ignore[list-item]
        del result
    return first[0]


async def repeat_async(turns: Turns, call: Callable[[], Awaitable[_Result]], setup: Hook = None) -> _Result:
    """As `repeat`, for an async function. Its set-up and its reference may be async or not."""
    __tracebackhide__ = True
    first: list[_Result] = []
    for timed, reference in turns:
        if setup and inspect.isawaitable(pending := setup()):
            await pending
        with timed:
            result = reference() if reference else call()
            if inspect.isawaitable(result):
                result = await result
        first = first or [result]  # type: ignore[list-item]
        del result
    return first[0]
