"""JUnit XML: properties for pytest's own file, and a whole file for `rocprof-gate compare`."""

from __future__ import annotations

import math
from xml.etree import ElementTree

from ..analysis.comparison.values import Comparison, Result, Verdict
from ..model.run import HOST
from . import wording
from .terminal import failure_message
from .text import printable

_CLEARED = (Verdict.UNCHANGED, Verdict.IMPROVED)


def properties(result: Result, *, backend: str = "", region: str = "") -> list[tuple[str, str]]:
    """The verdict and its figures. `region` keeps the names of a test's several results apart."""
    values = {"verdict": result.verdict.value, "backend": backend}
    if total := result.total:
        clock = "host_" if backend == HOST else ""
        for prefix, side in ((clock, total.after), (f"baseline_{clock}", total.before)):
            for name in ("p50_ns", "p95_ns", "p99_ns") if side else ():
                values[prefix + name] = f"{getattr(side, name):.0f}"
    if (row := wording.deciding(result, wording.rows(result, backend))) and row.series.change is not None:
        series = row.series
        low, high = series.interval or (None, None)
        numbers = {"change": series.change, "change_low": low, "change_high": high, "p_value": series.p_value}
        values |= {"decided_by": series.name, "statistic": series.statistic, "threshold": f"{series.threshold:g}"}
        values |= {
            name: f"{value:.4g}" for name, value in numbers.items() if value is not None and math.isfinite(value)
        }
    scope = f"rocprof.{printable(region)}." if region else "rocprof."
    return [(scope + name, printable(value)) for name, value in values.items() if value]


def render(comparison: Comparison, *, warn_only: bool = False) -> str:
    """One test case per result. A test that was neither cleared nor failed is skipped, not passed."""
    suite = ElementTree.Element("testsuite", name="pytest-rocprof")
    for number, error in enumerate(comparison.errors, 1):
        case = ElementTree.SubElement(suite, "testcase", classname="pytest-rocprof", name=f"comparison error {number}")
        _conclude(case, "error", printable(error, lines=True))
    for result in comparison.tests.values():
        _case(suite, result, comparison, warn_only)
    suite.set("tests", str(len(suite)))
    for tag, attribute in (("failure", "failures"), ("error", "errors"), ("skipped", "skipped")):
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def _case(suite: ElementTree.Element, result: Result, comparison: Comparison, warn_only: bool) -> None:
    case = ElementTree.SubElement(suite, "testcase", classname="pytest-rocprof", name=printable(result.id))
    if result.location:
        case.attrib |= {"file": printable(result.location[0]), "line": str(result.location[1])}
    listed = ElementTree.SubElement(case, "properties")
    for name, value in properties(result, backend=comparison.backend):
        ElementTree.SubElement(listed, "property", name=name, value=value)
    if result.verdict not in _CLEARED:
        failed = comparison.fails(result) and not warn_only
        tag = "error" if result.verdict is Verdict.ERROR else "failure" if failed else "skipped"
        _conclude(case, tag, failure_message(result, comparison))


def _conclude(case: ElementTree.Element, tag: str, message: str) -> None:
    ElementTree.SubElement(case, tag, message=message.partition("\n")[0]).text = message
