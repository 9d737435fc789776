"""What the CI system that we run under expects."""

from __future__ import annotations

import os
from pathlib import Path

from ..analysis.comparison import Comparison
from ..reports.annotations import annotations as workflow_commands


def in_ci() -> bool:
    return os.environ.get("CI", "").lower() not in ("", "0", "false")


def annotations_here(comparison: Comparison, *, root: Path, warn_only: bool) -> list[str]:
    """GitHub's workflow commands, if this is GitHub. `root` is what the tests' locations start from."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return []
    prefix = os.path.relpath(root.resolve(), Path(os.environ.get("GITHUB_WORKSPACE", root)).resolve())
    return workflow_commands(
        comparison, prefix="" if prefix.startswith("..") or prefix == "." else prefix, warn_only=warn_only
    )
