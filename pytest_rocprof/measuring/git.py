"""What git says about the code that is measured."""

from __future__ import annotations

import os
import subprocess
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timezone
from pathlib import Path

from ..errors import MeasureError
from ..model.run import Run

#: A git hook sets these for its own repository, and they would override the folder that we name.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_PREFIX")


def git(folder: Path, *arguments: str) -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _HOOK_VARIABLES}
    command = ["git", "-c", f"core.hooksPath={os.devnull}", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    except OSError as error:
        raise MeasureError(f"cannot run git: {error.strerror}. Install it.") from None
    if done.returncode:
        raise MeasureError(f"`git {' '.join(arguments)}` failed: {done.stderr.decode(errors='replace').strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")


def stamped(run: Run, folder: Path) -> Run:
    """With the commit and its date, which orders a history; outside a repository, with the time now."""
    try:
        commit, seconds = git(folder, "log", "-1", "--no-show-signature", "--format=%H %ct").split()
        moment = datetime.fromtimestamp(int(seconds), timezone.utc)
    except (MeasureError, ValueError):
        commit, moment = "", datetime.now(timezone.utc)
    return replace(run, commit=commit, date=moment.strftime("%Y-%m-%dT%H:%M:%SZ"))


def ref_for(commit: str, folder: Path) -> str:
    """A ref to suggest for --rocprof-against: the baseline's commit, or the main branch if a squash has removed it."""
    target = os.environ.get("GITHUB_BASE_REF") or os.environ.get("CI_MERGE_REQUEST_TARGET_BRANCH_NAME")
    for ref in filter(
        None, (commit[:12], target and f"origin/{target}", "origin/main", "origin/master", "main", "master")
    ):
        with suppress(MeasureError):
            git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
            return ref
    # A shallow CI checkout has none of them, but the clone in which the command is pasted has its target branch.
    return f"origin/{target or 'main'}"
