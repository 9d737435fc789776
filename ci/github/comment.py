"""Keeps one comment on the pull request up to date. Whatever goes wrong here is a warning, never the job's verdict."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from runner import call, listing, say

_MOST_CHARACTERS = 65_000


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))
    try:
        number = _pull_request(event)
        if number is not None:
            _post(number, _body(event))
    except (OSError, ValueError, LookupError) as error:
        say("warning", f"Could not comment ({error}). The job needs the permission `pull-requests: write`.")


def _pull_request(event: dict[str, Any]) -> int | None:
    """The number comes from GitHub, never from the artifact."""
    if run := event.get("workflow_run"):
        head = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
        pulls = listing("pulls", state="open", head=head)
        return next((pull["number"] for pull in pulls if pull["head"]["sha"] == run["head_sha"]), None)
    pull = event["pull_request"]
    from_fork = (pull["head"]["repo"] or {}).get("full_name") != os.environ["GITHUB_REPOSITORY"]
    if from_fork or not os.environ["GATE_TOKEN"]:
        say("notice", "This job has no token that may comment. The report is in its summary and its artifact.")
        return None
    return int(pull["number"])


def _body(event: dict[str, Any]) -> str:
    """With no report the comment says so, as the one before it may have said that all was well."""
    report = Path(os.environ["GATE_REPORT"])
    text = "## The GPU gate left no report\n"
    if report.is_file() and not report.is_symlink():
        with report.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS - 1000)
    run = event.get("workflow_run") or {
        "id": os.environ["GITHUB_RUN_ID"],
        "head_sha": event["pull_request"]["head"]["sha"],
    }
    link = f"{os.environ['GITHUB_SERVER_URL']}/{os.environ['GITHUB_REPOSITORY']}/actions/runs/{run['id']}"
    return f"{_marker()}\n{text}\nFor commit {run['head_sha']}. [Log and full reports]({link})\n"


def _post(number: int, body: str) -> None:
    for comment in listing(f"issues/{number}/comments"):
        if comment["body"].startswith(_marker()) and comment["user"]["type"] == "Bot":
            call("PATCH", f"issues/comments/{comment['id']}", {"body": body})
            return
    call("POST", f"issues/{number}/comments", {"body": body})


def _marker() -> str:
    return f"<!-- pytest-rocprof {quote(os.environ['GATE_ARTIFACT'])} -->"


if __name__ == "__main__":
    main()
