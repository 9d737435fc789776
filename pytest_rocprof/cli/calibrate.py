"""`rocprof-gate calibrate`."""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from .. import store
from ..analysis.calibration import calibrate
from ..errors import MeasureError
from ..measuring.launch.process import interruptible
from ..measuring.sequential import DEFAULT_PROCESSES
from ..model.run import Run
from ..model.units import parse_count
from ..reports.calibration import render
from . import EXIT_OK, verdicts


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- PYTEST ARGS"
    parser.add_argument("pytest", nargs="*", metavar="PYTEST ARGS", help="what selects the tests and the backend")
    parser.add_argument(
        "--processes", default=DEFAULT_PROCESSES, metavar="N", help="the gate's processes a side (%(default)s)"
    )
    parser.add_argument("--runs", metavar="N", help="how many processes to measure (three times --processes)")
    verdicts.add_criteria(parser)
    parser.add_argument("--format", choices=("table", "json"), default="table", help="what to print (table)")


def run(args: argparse.Namespace) -> int:
    settings = verdicts.settings_of(args)
    processes = parse_count(args.processes, "--processes")
    runs = parse_count(args.runs or 3 * processes, "--runs", least=2 * processes)
    arguments = args.pytest[1:] if args.pytest[:1] == ["pytest"] else args.pytest
    calibration = calibrate(_measure(arguments, runs), settings, processes)
    print(json.dumps(calibration.to_dict(), indent=1) if args.format == "json" else render(calibration))
    return EXIT_OK


def _measure(arguments: list[str], runs: int) -> Run:
    with interruptible(), tempfile.TemporaryDirectory(prefix="rocprof-") as folder:
        saved = Path(folder, "run.json")
        ours = [f"--rocprof-save={saved}", f"--rocprof-processes={runs}", "--rocprof-only", "--rocprof-warn-only"]
        command = [sys.executable, "-m", "pytest", "-q", "--no-summary", *arguments, *ours]
        with subprocess.Popen(command, stdout=sys.__stderr__) as session:
            try:
                session.wait()
            except KeyboardInterrupt:
                session.terminate()
                session.wait()
                raise
        if session.returncode or not saved.exists():
            raise MeasureError(
                f"pytest exited with status {session.returncode}. Calibrating needs a suite that passes and can be "
                "measured: run it with --rocprof to see what is wrong."
            )
        return store.read_run(saved)
