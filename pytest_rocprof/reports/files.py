"""Writes a report in the format that its suffix names."""

from __future__ import annotations

import json
import os
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from ..errors import InputError, UsageError
from ..store.runs import find_runs, holds_resources

if TYPE_CHECKING:
    from ..analysis.comparison.values import Comparison
    from ..model.run import Run

_SUFFIXES = (".html", ".md", ".json", ".pdf", ".xml", ".txt", ".prom")


def check_report_path(path: str | os.PathLike[str]) -> None:
    """Refuse a report that could not be written, before any time is spent on measuring."""
    path = Path(path)
    if path.suffix.lower() not in _SUFFIXES:
        raise UsageError(
            f"cannot tell the format of the report {path} from its name. End it in .html, .md, .json, .pdf, "
            ".xml (JUnit), .txt (metrics for GitLab) or .prom (metrics for Prometheus)."
        )
    if path.suffix.lower() == ".pdf" and find_spec("reportlab") is None:
        raise UsageError(f"the report {path} needs the pdf extra. Run `pip install reportlab`, or ask for .html.")
    if path.is_dir():
        raise UsageError(f"the report {path} is a folder. Name a file.")
    # It is easy to type --rocprof-report in place of --rocprof-save.
    if path.is_file() and (find_runs(path) or holds_resources(path)):
        raise UsageError(f"the report {path} would overwrite a baseline or a saved run. Give it another name.")


def write_report(
    path: str | os.PathLike[str], comparison: Comparison | None, run: Run, *, warn_only: bool = False
) -> None:
    """`comparison` is None for a run with no baseline."""
    check_report_path(path)
    suffix = Path(path).suffix.lower()
    write_file(Path(path), _compared(suffix, comparison, run, warn_only) if comparison else _alone(suffix, run))


def write_file(path: Path, content: str | bytes) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode(errors="backslashreplace") if isinstance(content, str) else content)
    except OSError as error:
        raise InputError(f"cannot write the report {path}: {error.strerror}. Choose another path.") from error


def as_json(comparison: Comparison) -> str:
    """json indents in pure Python, which takes seconds for a large suite, so msgspec does it where it can."""
    values = comparison.to_dict()
    try:
        return msgspec.json.format(json.dumps(values), indent=1)
    except msgspec.DecodeError:  # A name is not valid Unicode.
        return json.dumps(values, indent=1)


def _compared(suffix: str, comparison: Comparison, run: Run, warn_only: bool) -> str | bytes:
    from . import junit, markdown, openmetrics

    if suffix == ".html":
        from .html.comparison import render

        return render(comparison, run, warn_only=warn_only)
    if suffix == ".pdf":
        from . import pdf

        return pdf.render(comparison, warn_only=warn_only)
    if suffix == ".md":
        return markdown.render(comparison, warn_only=warn_only)
    if suffix == ".xml":
        return junit.render(comparison, warn_only=warn_only)
    if suffix == ".json":
        return as_json(comparison) + "\n"
    return openmetrics.render(comparison, steady=suffix == ".txt")


def _alone(suffix: str, run: Run) -> str | bytes:
    """Formats for people show a profile. Formats for programs keep their form: a test with no budget is `new`."""
    from . import markdown
    from .content.profile import profile

    measured = profile(run)
    if suffix == ".html":
        from .html.profile import render

        return render(measured, run)
    if suffix == ".pdf":
        from . import pdf

        return pdf.render_profile(measured)
    return markdown.render_profile(measured) if suffix == ".md" else _compared(suffix, measured, run, warn_only=False)
