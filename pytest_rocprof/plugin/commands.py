"""The pytest commands that a report offers, ready to paste."""

from __future__ import annotations

import os
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

import pytest

from ..analysis.comparison.values import Comparison, Result, Verdict
from ..measuring.git import ref_for
from ..model.run import typeable_id
from .ids import OMITTED

#: The options that change what is measured, or how it is judged.
_CARRIED = ("backend", "executable", "threshold", "floor", "gate", "max-time", "timeout", "counters", "cold-cache")
_COUNTS = ("processes", "max-processes")
_AGAINST = ("against", "against-build", "against-env", "against-python")
_MOST_ARGUMENTS = 5


def with_commands(
    comparison: Comparison, owners: Mapping[str, str], config: pytest.Config, *, gates: bool, accepts: bool
) -> Comparison:
    """`owners` gives each entry's test. `gates` means there was a baseline, and `accepts` that it can be updated."""
    common = [*_selection_options(config), *_options(config, *_CARRIED, "launcher")]
    counts, baseline = _options(config, *_COUNTS), _options(config, "baseline")
    update = ["--rocprof-update", *(word for word in baseline if "=" in word), *common]
    judging = _options(config, *_AGAINST) or (baseline if gates else ["--rocprof"])
    judging += _options(config, "strict", "allow-other-device")
    entries_of_test = Counter(owners.values())

    def commands(result: Result) -> dict[str, str]:
        only = f"--rocprof-update-only={typeable_id(result.id)}"
        if result.verdict is Verdict.MISSING:
            # One process is enough to learn which device's baseline is meant.
            prune = _command(*_typed_paths(config), *update, "--rocprof-prune", only, "--rocprof-processes=1")
            return {"accept": prune} if accepts else {}
        owner = owners.get(result.id, result.id)
        selector = _selector(owner)
        test = _arguments([selector], config)
        # A new test on its own has nothing to be compared with.
        again = ["--rocprof"] if result.verdict is Verdict.NEW else judging
        offered = {"reproduce": _command(*test, *again, *common, *counts)}
        if accepts and result.acceptable:
            alone = selector == owner and entries_of_test[owner] <= 1 and "[" not in owner.partition("::")[0]
            offered["accept"] = _command(*test, *update, *counts, *([] if alone else [only]))
        return offered

    tests = {
        key: result if result.verdict is Verdict.UNCHANGED else replace(result, commands=commands(result))
        for key, result in comparison.tests.items()
    }
    filters = ["-k", config.option.keyword] if config.option.keyword else []
    filters += ["-m", config.option.markexpr] if config.option.markexpr and "-m" not in common else []
    for_all = {"accept": _command(*_typed_paths(config), *filters, *update, *counts)} if accepts else {}
    if comparison.unconfirmed and gates:
        selectors = (_selector(owners.get(result.id, result.id)) for result in comparison.unconfirmed)
        ref = ref_for(comparison.commits[0], config.rootpath)
        for_all["against"] = _command(*_arguments(selectors, config), f"--rocprof-against={ref}", *common)
    return replace(comparison, tests=tests, commands={**comparison.commands, **for_all})


def _command(*arguments: str) -> str:
    return shlex.join(["pytest", *arguments])


def _options(config: pytest.Config, *names: str) -> list[str]:
    words = []
    for name in names:
        value = config.getoption("rocprof_" + name.replace("-", "_"))
        values = value if isinstance(value, list) else [] if value is None else [value]
        words += [f"--rocprof-{name}" + (f"={each}" if each and each is not True else "") for each in values]
    return words


def _selection_options(config: pytest.Config) -> list[str]:
    """The options of pytest's own without which a test would have another id, or would not be selected."""
    option = config.option
    words = [f"--rootdir={option.rootdir}"] if option.rootdir else []
    words += ["-c", option.inifilename] if option.inifilename else []
    # The ini file may deselect GPU tests by default, as in `addopts = -m "not gpu"`.
    overridden = any(word.startswith("-m") for word in config.getini("addopts"))
    return [*words, "-m", option.markexpr] if overridden else words


def _typed_paths(config: pytest.Config) -> list[str]:
    """The paths on the command line, made relative so that the command also works in another checkout."""
    typed = config.args if config.args_source is config.ArgsSource.ARGS else []
    parts = [argument.partition("::") for argument in typed]
    start = config.invocation_params.dir
    return [(os.path.relpath(path, start) if os.path.isabs(path) else path) + "".join(rest) for path, *rest in parts]


def _selector(test_id: str) -> str:
    """The node id, or that of the whole function where pytest would not find the test by its id."""
    if OMITTED in test_id or "{" in test_id or typeable_id(test_id) != test_id:
        file, separator, name = test_id.partition("::")
        return file + separator + name.partition("[")[0]
    return test_id


def _arguments(selectors: Iterable[str], config: pytest.Config) -> list[str]:
    """Select these tests; or their files, if they are many; or what the session selected, if those are many too."""
    parts = [selector.partition("::") for selector in dict.fromkeys(selectors)]
    if len(parts) > _MOST_ARGUMENTS:
        parts = list(dict.fromkeys((file, "", "") for file, _, _ in parts))
    # pytest refuses a path that holds a bracket.
    if len(parts) > _MOST_ARGUMENTS or any("[" in file for file, _, _ in parts):
        return _typed_paths(config)
    start = config.invocation_params.dir
    return [os.path.relpath(config.rootpath / file, start) + separator + name for file, separator, name in parts]
