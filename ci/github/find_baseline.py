"""Finds the workflow run whose artifact is the baseline."""

import os
from typing import Any

from runner import ApiError, listing, say, set_output, stop, with_retries

Run = dict[str, Any]


def main() -> None:
    name, target = os.environ["GATE_ARTIFACT"], os.environ["GATE_BRANCH"]
    branches = list(dict.fromkeys(filter(None, (target, os.environ["GATE_DEFAULT_BRANCH"]))))
    try:
        run = with_retries(lambda: _choose(name, branches), "the permissions `actions: read` and `contents: read`")
    except ApiError as error:
        stop(f"Cannot look for the baseline: {error}")
    record = f"To record {target}, run this workflow on that branch with `against: nothing`."
    if run is None:
        stop(f"There is no artifact {name} from {' or '.join(branches)}, or it has expired. {record}")
    print(f"The baseline is from run {run['id']}, at commit {run['head_sha']} of {run['head_branch']}.")
    set_output("run-id", run["id"])
    if run["head_branch"] != target:
        note = "The baseline is from the default branch, so a change may come from the target branch's own commits."
        say("warning", f"{note} {record}")
        set_output("note", note)


def _choose(name: str, branches: list[str]) -> Run | None:
    """The latest recorded commit that the code under test contains; failing that, a branch's latest recorded run.

    An artifact's date says nothing about its commit, as an old workflow run can be run again. It then keeps its id.
    """
    # A fork's branch can have the same name as ours, and its pull requests upload to this repository.
    runs = [
        run
        for artifact in listing("actions/artifacts", "artifacts", name=name)
        if not artifact["expired"]
        and (run := artifact.get("workflow_run"))
        and run["head_branch"] in branches
        and run["head_repository_id"] == run["repository_id"]
    ]
    if not runs:
        return None
    runs.sort(key=lambda run: (run["head_branch"] == branches[0], run["id"]))
    by_commit, tested = {run["head_sha"]: run for run in runs}, os.environ["GITHUB_SHA"]
    ancestors = (commit["sha"] for commit in listing("commits", sha=tested) if commit["sha"] != tested)
    return next((by_commit[commit] for commit in ancestors if commit in by_commit), runs[-1])


if __name__ == "__main__":
    main()
