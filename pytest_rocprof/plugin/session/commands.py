"""The commands that a result offers, ready to paste."""

from __future__ import annotations

import os
import shlex
from collections.abc import Mapping
from dataclasses import replace

import pytest

from ...analysis.comparison.values import Comparison, Result, Verdict
from ..ids import OMITTED

#: The options that change what is measured, or how it is judged.
_CARRIED = (
    *("backend", "executable", "threshold", "floor", "processes", "max-time", "timeout", "counters", "cold-cache"),
    *("gate", "max-processes"),
    *("launcher", "against", "against-build", "against-env", "against-python"),
)
_LONGEST_ID = 200


def with_commands(comparison: Comparison, owners: Mapping[str, str], config: pytest.Config, gate: bool) -> Comparison:
    carried = [word for name in _CARRIED for word in _option(config, name)]
    baseline = _option(config, "baseline")
    against = config.getoption("rocprof_against")
    strict = _option(config, "strict")

    def commands(result: Result) -> dict[str, str]:
        if result.verdict is Verdict.MISSING:
            return {"accept": shlex.join(["pytest", *config.args, "--rocprof-update", "--rocprof-prune", *rest])}
        test = ["pytest", _argument(owners.get(result.id, result.id), config)]
        again = baseline if gate else [] if against else ["--rocprof"]
        offered = {"reproduce": shlex.join([*test, *again, *strict, *carried])}
        if gate and result.verdict is not Verdict.ERROR:
            offered["accept"] = shlex.join([*test, "--rocprof-update", *rest])
        return offered

    rest = [word for word in baseline if "=" in word] + carried
    tests = {
        key: result if result.verdict is Verdict.UNCHANGED else replace(result, commands=commands(result))
        for key, result in comparison.tests.items()
    }
    return replace(comparison, tests=tests)


def _option(config: pytest.Config, name: str) -> list[str]:
    value = config.getoption("rocprof_" + name.replace("-", "_"))
    values = value if isinstance(value, list) else [] if value is None else [value]
    return [f"--rocprof-{name}" + (f"={each}" if each and each is not True else "") for each in values]


def _argument(test_id: str, config: pytest.Config) -> str:
    """The whole function where the id cannot be typed."""
    if OMITTED in test_id or "{" in test_id or len(test_id) > _LONGEST_ID or not test_id.isprintable():
        test_id = test_id.partition("[")[0]
    file, separator, rest = test_id.partition("::")
    return os.path.relpath(config.rootpath / file, config.invocation_params.dir) + separator + rest
