"""Checks that the ref and the working tree each ran their own code. If not, they would always look the same."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from ..git import git
from ..ipc.journal import Log
from ..launch.program_code import ProgramCode
from .worktree import Worktree

_OURS = __name__.partition(".")[0]
_INSTALLED_IN = {"lib", "lib64", "site-packages", "dist-packages"}
#: A package in one of these folders is a copy or a stub of a dependency, which both sides may share.
_NOT_OURS = {"third_party", "thirdparty", "3rdparty", "vendor", "extern", "external", "deps", "test", "tests", "stubs"}

#: What one side loaded: a report from each measuring pytest, or one for a whole program.
Loaded = Sequence[Log | ProgramCode]


def import_roots(loaded: Loaded, tree: Worktree) -> list[str]:
    """Where the working tree's packages were imported from. An editable install need not put that on sys.path."""
    roots = []
    for name, file in _modules(loaded).items():
        path = Path(file)
        if "." not in name and name != "conftest" and name in (path.parent.name, path.name.partition(".")[0]):
            roots.append(path.parent.parent if path.stem == "__init__" else path.parent)
    return [str(root) for root in dict.fromkeys(roots) if tree.is_users(str(root))]


def shared_code(current: Loaded, ref: Loaded, tree: Worktree) -> str:
    """Why the two sides cannot be told apart; empty if each ran its own code."""
    theirs, ours = _files(ref), _files(current)
    if borrowed := next((file for file in theirs if tree.is_users(file)), None):
        return f"the ref loaded {borrowed} from the working tree, so it ran the new code."
    python, compiled = _project_names(tree.ref)
    shared = [
        file
        for name, file in _modules(current).items()
        if file in theirs and (name.partition(".")[0] in python or (name in compiled and file.endswith(".so")))
    ]
    shared += [file for file in ours if file in theirs and ".so" in Path(file).suffixes and not _installed(file)]
    shared += [file for each in _programs(current) for file in each.executables if file in theirs and _built(file)]
    if shared:
        return f"both sides loaded {shared[0]}, so they ran the same code."
    if _programs(current) and ours == theirs and _arguments(current) == _arguments(ref):
        return "the command uses no file of the repository, so both sides ran the same code."
    return ""


def _modules(loaded: Loaded) -> dict[str, str]:
    modules = {name: file for each in loaded for name, file in each.modules.items()}
    ignored = (_OURS, "__main__", "__mp_main__", "sitecustomize")
    return {name: file for name, file in modules.items() if name.partition(".")[0] not in ignored}


def _programs(loaded: Loaded) -> list[ProgramCode]:
    return [each for each in loaded if isinstance(each, ProgramCode)]


def _arguments(loaded: Loaded) -> set[str]:
    return {file for each in _programs(loaded) for file in each.arguments}


def _files(loaded: Loaded) -> dict[str, None]:
    libraries = [file for each in loaded for file in each.libraries]
    executables = [file for each in _programs(loaded) for file in each.executables]
    return dict.fromkeys([*_modules(loaded).values(), *libraries, *executables])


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


def _built(executable: str) -> bool:
    """A program in a build folder, as opposed to an interpreter or a tool that is installed in some `bin`."""
    path = Path(executable)
    return not _installed(executable) and ("build" in path.parts or path.parent.name != "bin")
