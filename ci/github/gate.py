"""Runs the gate as the action's inputs ask, and leaves its reports in the job summary and in rocprof-results/."""

import os
import shlex
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

from runner import set_output, stop

RESULTS = Path("rocprof-results")
RUN, MARKDOWN = RESULTS / "run.json", RESULTS / "report.md"
REPORTS = (RESULTS / "report.html", MARKDOWN, RESULTS / "report.json")
_CHOICES = ("committed", "artifact", "merge-base", "nothing")


def main() -> int:
    shutil.rmtree(RESULTS, ignore_errors=True)
    against = _input("against")
    if against not in _CHOICES:
        stop(f"`against` must be one of {', '.join(_CHOICES)}, not {against!r}.")
    if find_spec("pytest_rocprof") is None and _python("pip", "install", str(Path(__file__).resolve().parents[2])):
        stop("Could not install pytest-rocprof. Install it in an earlier step.")
    RESULTS.mkdir()
    status = _judge(against) if _input("runs") else _measure(against)
    _summarise(status, against)
    set_output("results", RESULTS.resolve())
    return status


def _measure(against: str) -> int:
    options = ["--rocprof-only", f"--rocprof-save={RUN}", f"--junitxml={RESULTS / 'junit.xml'}"]
    options += [f"--rocprof-report={report}" for report in REPORTS]
    options += [f"--rocprof-shard={_input('shard')}"] if _input("shard") else []
    options += _rule("--rocprof-")
    if against == "merge-base":
        options.append(f"--rocprof-against={_merge_base()}")
    else:
        options.append("--rocprof" if against == "nothing" else f"--rocprof-baseline={_baseline(against)}")
    try:
        extra = shlex.split(_input("pytest-args"))
    except ValueError as error:
        stop(f"Cannot split `pytest-args`: {error}.")
    return _python("pytest", *options, *extra)


def _judge(against: str) -> int:
    if against == "merge-base":
        stop("`runs` cannot be judged against the merge base, which has to be measured. Gate each shard by itself.")
    merged = _python("pytest_rocprof", "merge", _input("runs"), f"--output={RUN}")
    if against == "nothing":
        return merged or _python("pytest_rocprof", "report", str(RUN), *(f"--output={report}" for report in REPORTS))
    # Runs that cannot be merged are still compared, so that the report says which shard is absent.
    options = [f"--report={report}" for report in (*REPORTS, RESULTS / "junit.xml")]
    judged = _python("pytest_rocprof", "compare", _baseline(against), _input("runs"), *options, *_rule("--"))
    return merged or judged


def _rule(prefix: str) -> list[str]:
    options = [f"{prefix}threshold={_input('threshold')}"] if _input("threshold") else []
    for name in ("strict", "warn-only"):
        if _input(name) not in ("true", "false"):
            stop(f"`{name}` must be true or false, not {_input(name)!r}.")
        options += [prefix + name] if _input(name) == "true" else []
    return options


def _baseline(against: str) -> str:
    return "rocprof-baseline/run.json" if against == "artifact" else _input("baseline")


def _merge_base() -> str:
    target = f"refs/remotes/origin/{_input('branch')}"
    found = subprocess.run(["git", "merge-base", "HEAD", target], capture_output=True, text=True)
    if found.returncode:
        stop(f"No merge base with {target}. Check out with `fetch-depth: 0`. {found.stderr.strip()}")
    return found.stdout.strip()


def _summarise(status: int, against: str) -> None:
    text = MARKDOWN.read_text(encoding="utf-8") if MARKDOWN.exists() else "## The GPU gate left no report\n"
    # An ordinary test can fail too, under a report that found nothing slower.
    if status:
        text = text.replace("\n", f"\n\n**The job failed** with exit status {status}; see its log.\n", 1)
    if status == 1 and against == "committed" and RUN.exists():
        download = ["gh", "run", "download", os.environ["GITHUB_RUN_ID"], "-n", _input("artifact"), "-D", str(RESULTS)]
        accept = ["rocprof-gate", "accept", str(RUN), f"--baseline={_input('baseline')}", "-k"]
        text += (
            "\nTo accept an intended slowdown, on any machine, run this and commit the baseline:\n\n"
            f"```sh\n{shlex.join(download)}\n{shlex.join(accept)} TEST_NAME\n```\n"
        )
    MARKDOWN.write_text(text, encoding="utf-8")
    with open(os.environ["GITHUB_STEP_SUMMARY"], "a", encoding="utf-8") as summary:
        summary.write(text)


def _input(name: str) -> str:
    return os.environ[f"GATE_{name.upper().replace('-', '_')}"]


def _python(module: str, *arguments: str) -> int:
    return subprocess.run([sys.executable, "-m", module, *arguments]).returncode


if __name__ == "__main__":
    sys.exit(main())
