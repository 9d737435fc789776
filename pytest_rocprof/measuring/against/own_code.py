"""Checks that the ref and the working tree each ran their own code. If not, they would always look the same."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ...errors import MeasureError
from ..git import git
from ..ipc.journal import Log
from .worktree import Worktree

_OURS = __name__.partition(".")[0]
_INSTALLED_IN = {"lib", "lib64", "site-packages", "dist-packages"}
#: Packages in these folders are copies of, or stand-ins for, what is rightly installed once for both sides.
_NOT_OURS = {"third_party", "thirdparty", "3rdparty", "vendor", "extern", "external", "deps", "test", "tests", "stubs"}
_REMEDY = (
    "Build the ref in its own tree with --rocprof-against-build, point it at its own build or JIT folder with "
    "--rocprof-against-env, or install it in another environment and name that with --rocprof-against-python."
)


def import_roots(logs: Sequence[Log], tree: Worktree) -> list[str]:
    """Where the working tree's packages were imported from. An editable install need not put that on sys.path."""
    roots = []
    for name, file in _modules(logs).items():
        path = Path(file)
        if "." not in name and name != "conftest" and name in (path.parent.name, path.name.partition(".")[0]):
            roots.append(path.parent.parent if path.stem == "__init__" else path.parent)
    return [str(root) for root in dict.fromkeys(roots) if tree.is_users(str(root))]


def check_own_code(current: Sequence[Log], ref: Sequence[Log], tree: Worktree) -> None:
    theirs, ours = _files(ref), _files(current)
    if borrowed := next((file for file in theirs if tree.is_users(file)), None):
        raise MeasureError(f"the ref loaded {borrowed} from the working tree, so it ran the new code. {_REMEDY}")
    python, compiled = _project_names(tree.ref)
    shared = [
        file
        for name, file in _modules(current).items()
        if file in theirs and (name.partition(".")[0] in python or (name in compiled and file.endswith(".so")))
    ]
    shared += [file for file in ours if file in theirs and ".so" in Path(file).suffixes and not _installed(file)]
    if shared:
        raise MeasureError(f"both sides loaded {shared[0]}, so they ran the same code. {_REMEDY}")


def _modules(logs: Sequence[Log]) -> dict[str, str]:
    modules = {name: file for log in logs for name, file in log.modules.items()}
    return {
        name: file for name, file in modules.items() if name.partition(".")[0] not in (_OURS, "__main__", "__mp_main__")
    }


def _files(logs: Sequence[Log]) -> dict[str, None]:
    return dict.fromkeys([*_modules(logs).values(), *(library for log in logs for library in log.libraries)])


def _project_names(top: Path) -> tuple[set[str], set[str]]:
    """What the repository would install: its packages and modules, and the extensions that its sources might build."""
    files = {
        file for file in map(PurePosixPath, git(top, "ls-files", "-z").split("\0")) if _NOT_OURS.isdisjoint(file.parts)
    }
    packages = {file.parent for file in files if file.name == "__init__.py"}
    projects = {PurePosixPath(), *(file.parent for file in files if file.name in ("pyproject.toml", "setup.py"))}
    roots = {project / folder for project in projects for folder in ("", "src", "python")} - packages
    python = {package.name for package in packages if packages.isdisjoint(package.parents)}
    python |= {file.stem for file in files if file.parent in roots and file.suffix == ".py"}
    compiled = {file.stem for file in files if file.suffix in (".pyx", ".c", ".cc", ".cpp", ".cu", ".hip")}
    return python - sys.stdlib_module_names, compiled - sys.stdlib_module_names


def _installed(file: str) -> bool:
    """A system's or a package's library, as opposed to one in a build or JIT folder."""
    parts = Path(file).parts
    return parts[1] in ("usr", "opt", "nix") or ("build" not in parts and not _INSTALLED_IN.isdisjoint(parts))
