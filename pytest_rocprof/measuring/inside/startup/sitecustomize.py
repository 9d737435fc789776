"""Python imports this at start-up. The interpreter is the program's, and pytest-rocprof may not be installed in it."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location

_HERE = os.path.dirname(os.path.abspath(__file__))


def _start() -> None:
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    ours = sys.modules.pop("sitecustomize")
    try:
        if find_spec("sitecustomize"):  # The system or the user has one too, which this file has hidden.
            import_module("sitecustomize")
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        if sys.version_info >= (3, 10):  # noqa: UP036 (the program may use an older Python than ours)
            _load_package()
            start = import_module("pytest_rocprof.measuring.inside.startup").start
            start(import_module("pytest_rocprof.regions").active_recorder)


def _load_package() -> None:
    """Load the gate's own copy, without exposing the other packages that are installed beside it."""
    spec = spec_from_file_location("pytest_rocprof", os.path.normpath(os.path.join(_HERE, "../../../__init__.py")))
    if spec and spec.loader and spec.name not in sys.modules:
        sys.modules[spec.name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])


if __name__ == "sitecustomize":
    _start()
