"""The hooks of a session that measures. It measures first, then lets pytest run the tests, and then concludes."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING, Any

import pytest

from ...errors import RocprofError
from ...reports.text import log_safe
from ..options import MARKER, given, value_of
from .enforcer import Enforcer, Orders
from .selection import Selection

if TYPE_CHECKING:
    from ..code.session import CodeSession
    from .choices import Choices

_MEASURING = {"", "baseline", "update", "against", "save", "save-partial", "report", "trace", "counters"}
_SELECTING = {"only", "shard"}
_LISTING = ("collectonly", "showfixtures", "show_fixtures_per_test", "setuponly", "setupplan", "cacheshow")
_ORDERS, _ENFORCER = "rocprof_orders", "rocprof-enforcer"


def activate(config: pytest.Config) -> None:
    from .choices import read_choices

    try:
        choices = read_choices(config) if not hasattr(config, "workerinput") else None
    except RocprofError as error:
        raise pytest.UsageError(f"pytest-rocprof: {log_safe(str(error))}") from None
    names, register = given(config), config.pluginmanager.register
    measures = bool(names & _MEASURING)
    shard = choices.shard if choices else config.workerinput["rocprof_shard"]  # type: ignore[attr-defined]
    selection = Selection("only" in names or (measures and value_of(config, "only")), shard)
    register(selection)
    if choices is None:
        if orders := config.workerinput.get(_ORDERS):  # type: ignore[attr-defined]
            from ..code.session import activate_worker

            register(Enforcer(orders))
            activate_worker(config)
    else:
        listing = any(getattr(config.option, name, False) for name in _LISTING)
        idle = sorted(names - _SELECTING) if not measures else []
        register(Controller(config, choices, selection, measures and not listing, idle))


class Controller:
    def __init__(
        self, config: pytest.Config, choices: Choices, selection: Selection, measures: bool, idle_options: list[str]
    ) -> None:
        from ..ledger import Ledger
        from .measurement import Measurement

        self._config, self._choices, self._idle_options = config, choices, idle_options
        self._measurement = Measurement(config, choices) if measures else None
        self._ledger = Ledger(selection.uncollected)
        self._selection = selection
        self._code: CodeSession | None = None
        self._orders: Orders | None = None
        self._texts: list[str] = []
        self._errors: list[str] = []

    def pytest_sessionstart(self) -> None:
        """Measure before xdist starts its workers, and before anything here has touched the GPU."""
        if self._measurement:
            from ..code.session import CodeSession

            self._code = CodeSession(self._config, self._choices, self._selection)
            self._config.pluginmanager.register(self._ledger)
            self._start(measure=not self._code.alone or self._measurement.baseline_expects_tests())

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Measure now if the session only looked as if it had no timed test."""
        unmeasured = self._measurement and not self._measurement.taken
        if unmeasured and any(item.get_closest_marker(MARKER) for item in session.items):
            self._config.pluginmanager.unregister(name=_ENFORCER)
            self._start(measure=True).stop_if_ordered(self._config, session.items)

    def _start(self, measure: bool) -> Enforcer:
        from .orders import orders_of

        assert self._measurement
        if measure:
            self._measurement.take()
        self._orders = orders_of(self._measurement)
        self._config.pluginmanager.register(enforcer := Enforcer(self._orders), _ENFORCER)
        return enforcer

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput.update({_ORDERS: self._orders, "rocprof_shard": self._choices.shard})

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._measurement and self._code and self._orders:
            from .conclusion import Conclusion, was_interrupted

            if was_interrupted(session):
                self._texts = ["The session was cut short, so nothing was judged or written."]
                return
            conclusion = Conclusion(self._measurement, self._ledger, self._code, session)
            conclusion.write()
            self._texts, self._errors = conclusion.texts, conclusion.errors
            session.exitstatus = conclusion.exit_status(session.exitstatus)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._idle_options:
            terminalreporter.line(
                f"rocprof: nothing was measured; --rocprof-{self._idle_options[0]} alone does not gate"
            )
        if self._texts:
            terminalreporter.section("pytest-rocprof")
            terminalreporter.line("\n\n".join(self._texts))

    def pytest_unconfigure(self) -> None:
        """Print errors last, so that the reason for exit status 4 is not lost above the list of failed tests."""
        for error in self._errors:
            sys.stdout.flush()
            print(f"pytest-rocprof: error: {log_safe(error)}", file=sys.stderr)
