"""Keeps one comment on the pull request up to date. A failure here is only a warning, and never fails the job."""

import json
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

from runner import NO_REPORT, ApiError, as_failed, call, listing, say, with_retries

#: A comment holds 65,536 characters, and we add a few lines.
_MOST_CHARACTERS = 64_000
_ENDINGS = {
    "failure": "The job failed; see its log.",
    "cancelled": "The job was cancelled or ran out of time.",
    "timed_out": "The job ran out of time.",
    "skipped": "The job was skipped.",
}


def main() -> None:
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_text(encoding="utf-8"))
    try:
        with_retries(lambda: _comment(event), "the permission `pull-requests: write`")
    except (ApiError, LookupError) as error:
        say("warning", f"Could not comment: {error}")


def _comment(event: dict[str, Any]) -> None:
    run = event.get("workflow_run") or {
        "id": os.environ["GITHUB_RUN_ID"],
        "head_sha": event["pull_request"]["head"]["sha"],
    }
    # A run that a newer push has overtaken must not overwrite that push's comment.
    for pull in _pull_requests(event):
        if pull["head"]["sha"] == run["head_sha"]:
            _post(pull["number"], _body(run))


def _pull_requests(event: dict[str, Any]) -> list[dict[str, Any]]:
    """As they are now. They come from GitHub, never from the artifact."""
    if run := event.get("workflow_run"):
        head = f"{run['head_repository']['owner']['login']}:{run['head_branch']}"
        return list(listing("pulls", state="open", head=head))
    pull = event["pull_request"]
    from_fork = (pull["head"]["repo"] or {}).get("full_name") != os.environ["GITHUB_REPOSITORY"]
    if from_fork or not os.environ["GATE_TOKEN"]:
        say("notice", "This job has no token that may comment. The report is in its summary and its artifact.")
        return []
    return [call("GET", f"pulls/{pull['number']}")]


def _body(run: dict[str, Any]) -> str:
    """There is always a comment to post, because the previous one may have said that all was well."""
    report, result, text = Path(os.environ["GATE_REPORT"]), os.environ["GATE_RESULT"], NO_REPORT
    if report.is_file() and not report.is_symlink():
        with report.open(encoding="utf-8", errors="replace") as file:
            text = file.read(_MOST_CHARACTERS)
    explained = result == "failure" and "The job failed with exit status" in text
    if result not in ("", "success") and not explained:
        text = as_failed(text, _ENDINGS.get(result, _ENDINGS["failure"]))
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
