"""Checks a parsed file against schemas/run.schema.json, at a cost that hardly grows with its size."""

from __future__ import annotations

import json
from collections.abc import Callable, Hashable, Iterable
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

FORMAT = "pytest-rocprof-run"
VERSION = 1


class Damage(Exception):
    """What is wrong with a file, and at which keys."""

    def __init__(self, problem: str, *place: object) -> None:
        problem = problem if len(problem) < 240 else f"{problem[:110]} ... {problem[-110:]}"
        super().__init__(f"at {' > '.join(map(str, place))}: {problem}" if place else problem)


def check(document: dict[str, Any]) -> None:
    """Validate an outline of the document: one of each set of rows that the schema could not tell apart.

    jsonschema takes about a second per megabyte. The samples, which the outline cuts, are checked as they are decoded.
    """
    from jsonschema.exceptions import best_match

    outline = dict(document)
    for table in ("names", "kernels", "environments"):
        _change(outline, table, dict, lambda rows: _distinct(rows.items()))
    _change(outline, "tests", dict, lambda tests: _distinct((key, _test(test)) for key, test in tests.items()))
    if error := best_match(_validator().iter_errors(outline)):
        raise Damage(error.message, *error.absolute_path)


def _change(parent: dict[str, Any], key: str, kind: type, how: Callable[[Any], Any]) -> None:
    """What has the wrong type stays, for the schema to find."""
    if isinstance(parent.get(key), kind):
        parent[key] = how(parent[key])


def _test(test: Any) -> Any:
    if isinstance(test, dict):
        test = dict(test)
        _change(test, "counters", dict, lambda rows: _distinct(rows.items()))
        _change(test, "processes", list, lambda processes: [_process(process) for process in processes])
    return test


def _process(process: Any) -> Any:
    if isinstance(process, dict):
        process = dict(process)
        for key in ("total", "host"):
            _change(process, key, list, lambda series: list(islice(series, 2)))
        for key in ("kernels", "copies"):
            _change(process, key, dict, lambda _: {})
    return process


def _distinct(rows: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    first: dict[Hashable, tuple[str, Any]] = {}
    for key, row in rows:
        first.setdefault(_shape(row), (key, row))
    return dict(first.values())


def _shape(value: Any) -> Hashable:
    """All that the schema asks of a row: its keys, lengths and types, and the signs of its numbers."""
    if isinstance(value, dict):
        return dict, *((key, _shape(member)) for key, member in value.items())
    if isinstance(value, list):
        return list, *map(_shape, value)
    if isinstance(value, float):
        return float, value > 0, value < 0, value.is_integer()
    return (int, value > 0, value < 0) if type(value) is int else type(value).__name__


@cache
def _validator() -> Any:
    from jsonschema import Draft202012Validator, validators

    package = Path(__file__).parent.parent
    # A wheel holds the schemas inside the package; a checkout holds them beside it.
    folder = package / "schemas" if (package / "schemas").is_dir() else package.parent / "schemas"
    # JSON Schema calls 1.0 an integer, which counts and shapes have no use for.
    exact = Draft202012Validator.TYPE_CHECKER.redefine("integer", lambda _, value: type(value) is int)
    validator = validators.extend(Draft202012Validator, type_checker=exact)  # type: ignore[no-untyped-call]
    return validator(json.loads((folder / "run.schema.json").read_bytes()))
