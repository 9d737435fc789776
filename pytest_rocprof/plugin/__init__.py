"""The pytest plugin. Without its options it only declares them, the marker and the fixture, and imports no more."""

from __future__ import annotations

from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from . import options
from .options import CHILD, MARKER

if TYPE_CHECKING:
    from .fixture import GpuProfile


def pytest_addoption(parser: pytest.Parser) -> None:
    options.declare(parser)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_load_initial_conftests(
    early_config: pytest.Config, parser: pytest.Parser, args: list[str]
) -> Generator[None, None, None]:
    if any(argument.startswith("--rocprof") for argument in args):
        from .invocation import remember

        remember(early_config, parser, args)
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARKER}(threshold, rounds, warmup, kernels, counters, ...): measure and gate this test's kernels"
    )
    if options.given(config) and not config.pluginmanager.has_plugin(CHILD):
        from .session.controller import activate

        activate(config)


def pytest_itemcollected(item: pytest.Item) -> None:
    if MARKER in getattr(item, "fixturenames", ()) and not item.get_closest_marker(MARKER):
        item.add_marker(MARKER)


@pytest.fixture
def gpu_profile(request: pytest.FixtureRequest) -> GpuProfile:
    """Measures a call, or named regions, in place of the whole test. It implies the marker."""
    from .fixture import profile_for

    return profile_for(request)
