import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import pytest_rocprof
from pytest_rocprof import extend

PACKAGE = Path(pytest_rocprof.__file__).parent
MAY_IMPORT = {
    "model": set(),
    "readers": {"model"},
    "devices": {"model"},
    "backends": {"model", "readers", "devices"},
    "store": {"model"},
    "analysis": {"model"},
    "reports": {"model", "analysis"},
    "measuring": {"model", "readers", "devices", "backends", "store", "analysis", "reports"},
}
LAYERS = {*MAY_IMPORT, "plugin", "cli", "api"}


def imported(file):
    package = ".".join(file.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}".split(".") for alias in node.names)


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_imports_point_one_way(layer):
    used = {
        (file.name, name[1])
        for file in (PACKAGE / layer).rglob("*.py")
        for name in imported(file)
        if name[0] == PACKAGE.name
    }
    assert used
    assert {(file, other) for file, other in used if other in LAYERS - MAY_IMPORT[layer] - {layer}} == set()


@pytest.mark.parametrize("module", [pytest_rocprof, extend])
def test_every_public_name_exists(module):
    assert [name for name in module.__all__ if not hasattr(module, name)] == []
