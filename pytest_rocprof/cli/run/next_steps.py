"""The commands and the advice that `rocprof-gate run` offers."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace
from pathlib import Path

from ...analysis.comparison.values import Comparison, Result, Verdict
from ...measuring.git import ref_for
from ...model.run import Run

#: A command that we suggest leaves these out, so that it overwrites no file unasked.
_OUTPUTS = ("save", "report", "format", "warn-only", "update", "update-mode", "prune")
_AGAINST = ("against", "against-build", "against-env", "against-python")
#: Much advice is shared with the pytest plugin, and names its options. These exist here too, without the prefix.
_PYTEST_OPTION = re.compile(
    r"--rocprof-(?=against|allow-other|backend|cold-cache|executable|gate|max-|processes|prune|report|save|update)"
)
_FIXTURE = re.compile(r",? (with|as in) gpu_profile\.measure\(function, setup=[\w.]+\)")
_PHRASES = {
    " and that pytest's rootdir is the same": "",
    ", with rounds= on the marker": "",
    "set rounds= on the marker": "measure more rounds",
    'gate=["host"] on the marker': "--gate=host",
    'gate=["memory"] on the marker': "--gate=memory",
}


def in_our_terms(text: str) -> str:
    for theirs, ours in _PHRASES.items():
        text = text.replace(theirs, ours)
    return _PYTEST_OPTION.sub("--", _FIXTURE.sub("", text))


def with_next_steps(comparison: Comparison, measured: Run, args: argparse.Namespace) -> Comparison:
    """Add what was compared, and the commands to paste."""
    tests = {
        key: replace(
            result,
            commands=_commands_for(result, args),
            reasons=_reworded(result.reasons),
            notes=_reworded(result.notes),
            advice=_reworded(result.advice),
        )
        for key, result in comparison.tests.items()
    }
    for_all, sources = {}, (args.against, "the working tree") if args.against else ("", "")
    if args.baseline:
        ref = ref_for(comparison.commits[0], Path.cwd())
        sources = (str(args.baseline), "")
        for_all["against"] = command(args, f"--against={ref}", without=["baseline", "allow-other-device"])
        for_all["accept"] = command(args, "--update", without=["strict"])
    return replace(
        comparison,
        tests=tests,
        errors=_reworded(comparison.errors),
        notes=_reworded(comparison.notes),
        caveats=_reworded(comparison.caveats),
        sources=sources,
        commits=(comparison.commits[0], measured.commit),
        commands=for_all,
    )


def command(args: argparse.Namespace, *more: str, without: Collection[str] = ()) -> str:
    """The user's command, with some options more or fewer."""
    options = [
        f"--{name}" if each is True else f"--{name}={each}"
        for name, value in args.given.items()
        if name not in (*_OUTPUTS, *without)
        for each in (value if isinstance(value, list) else [value])
    ]
    return shlex.join(["rocprof-gate", "run", *more, *options, "--", *args.command])


def _commands_for(result: Result, args: argparse.Namespace) -> dict[str, str]:
    """Each acts on this test alone."""
    if result.verdict is Verdict.UNCHANGED:
        return {}
    offered, only = {}, f"--test={result.id}"
    if result.verdict is not Verdict.MISSING:
        # A new test on its own has nothing to be compared with.
        comparing = ["baseline", *_AGAINST] if result.verdict is Verdict.NEW else []
        offered["reproduce"] = command(args, only, without=["test", *comparing])
    if args.baseline and result.acceptable:
        prune = ["--prune"] if result.verdict is Verdict.MISSING else []
        offered["accept"] = command(args, "--update", *prune, only, without=["test", "strict"])
    return offered


def _reworded(texts: Iterable[str]) -> tuple[str, ...]:
    return tuple(map(in_our_terms, texts))
