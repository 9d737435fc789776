"""The ref's worktree, and the check of what each side loaded."""

import shutil
from pathlib import Path

import pytest

from pytest_rocprof.errors import UsageError
from pytest_rocprof.measuring.against.own_code import shared_code
from pytest_rocprof.measuring.against.worktree import checked_out
from pytest_rocprof.measuring.launch.program_code import ProgramCode

SITE = "/home/user/env/lib/site-packages"


def test_a_ref_that_cannot_be_found_is_named(project):
    with pytest.raises(UsageError, match="needs a git repository"), checked_out("main", project.folder, None):
        pass
    project.commit()
    with pytest.raises(UsageError, match=r"no commit 'origin/x'.*fetch"), checked_out("origin/x", project.folder, None):
        pass


def test_the_ref_gets_its_own_submodules_without_their_remote(project):
    project.write("../remote/mylib.py", "old")
    project.commit(cwd="../remote")
    project.git("init", "-q")
    project.git("submodule", "add", "-q", "../remote", "vendor")
    project.commit()
    shutil.rmtree(project.folder.parent / "remote")
    project.write("vendor/mylib.py", "new")
    with checked_out("HEAD", project.folder, None) as tree:
        assert (tree.ref / "vendor/mylib.py").read_text() == "old"
    assert not tree.scratch.exists()
    assert len(project.git("worktree", "list").splitlines()) == 1


def test_only_the_projects_own_code_must_differ_between_the_sides(project):
    for name in ("projects/lib/src/mylib/__init__.py", "projects/lib/src/numpy.cpp", "third_party/dep/__init__.py"):
        project.write(name, "")
    project.write("ops.cpp", "")
    project.write(".venv/pyvenv.cfg", "")
    project.commit()
    shared = {
        f"{SITE}/mylib/__init__.py": True,  # A package deep in a monorepo.
        f"{SITE}/numpy/__init__.py": False,  # Only the name of a binding's source.
        f"{SITE}/dep/__init__.py": False,
        f"{SITE}/ops.cpython-311.so": True,
        f"{project.folder}/.venv/lib/site-packages/torch/__init__.py": False,
        "/home/user/.cache/jit/kernels.so": True,
        "/home/user/build/lib/libkernels.so.1": True,
        "/opt/rocm/lib/libamdhip64.so.7": False,
        "/home/user/out/bench": True,
        "/home/user/build/bin/bench": True,
        "/home/user/.pyenv/bin/python3": False,
    }

    def side(file, top):
        path = Path(file)
        name = path.parent.name if path.stem == "__init__" else path.name.partition(".")[0]
        modules = {name: file} if "site-packages" in file else {}
        libraries = [file] * (".so" in file)
        return [ProgramCode(modules, libraries, [] if modules or libraries else [file], [f"{top}/bench.py"])]

    with checked_out("HEAD", project.folder, None) as tree:
        found = {file: shared_code(side(file, tree.user), side(file, tree.ref), tree) for file in shared}
    assert found == {
        file: f"both sides loaded {file}, so they ran the same code." if refused else ""
        for file, refused in shared.items()
    }
