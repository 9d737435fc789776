"""The ref that a report suggests."""

from contextlib import suppress
from pathlib import Path

from ..errors import MeasureError
from .git import git


def ref_for(commit: str, folder: Path) -> str:
    """A ref to suggest for --rocprof-against: the baseline's commit, or the main branch if a squash has removed it."""
    for ref in filter(None, (commit[:12], "origin/main", "origin/master", "main", "master")):
        with suppress(MeasureError):
            git(folder, "rev-parse", "--verify", "--end-of-options", f"{ref}^{{commit}}")
            return ref
    return commit[:12] or "main"
