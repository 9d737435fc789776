"""Adds the gate's headline to pytest's own JUnit file, and marks the tests in it that look slower."""

from __future__ import annotations

import os
from xml.etree import ElementTree

import pytest

from ...analysis.comparison.values import Comparison
from ...reports import junit


def amend(config: pytest.Config, comparison: Comparison, *, warn_only: bool) -> None:
    """Edit the file after pytest has written it, as no hook can change a test's outcome in the XML alone.

    A test that looks slower becomes `skipped` there: JUnit has no other outcome between a pass and a failure.
    """
    name = getattr(config.option, "xmlpath", None)
    path = config.invocation_params.dir / os.path.expanduser(os.path.expandvars(name or ""))
    if not name or not path.is_file():
        return
    tree = ElementTree.parse(path)
    suite = next(tree.iter("testsuite"))
    if (properties := suite.find("properties")) is None:
        suite.insert(0, properties := ElementTree.Element("properties"))
    for key, value in junit.suite_properties(comparison, warn_only=warn_only):
        ElementTree.SubElement(properties, "property", name=key, value=value)
    for case in filter(_passes_but_looks_slower, suite.findall("testcase")):
        case.insert(1, ElementTree.Element("skipped", type="pytest-rocprof", message="looks slower, not confirmed"))
    suite.set("skipped", str(len(suite.findall("testcase/skipped"))))
    tree.write(path, encoding="utf-8", xml_declaration=True)


def _passes_but_looks_slower(case: ElementTree.Element) -> bool:
    names = [each.get("name", "") for each in case.iter("property")]
    looks_slower = any(name.startswith("rocprof.") and name.endswith(".looks_slower") for name in names)
    return looks_slower and all(child.tag not in ("failure", "error", "skipped") for child in case)
