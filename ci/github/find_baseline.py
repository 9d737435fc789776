"""Finds the workflow run that last recorded a baseline on the target branch."""

import os

from runner import listing, set_output, stop


def main() -> None:
    name, branch = os.environ["GATE_ARTIFACT"], os.environ["GATE_BRANCH"]
    try:
        artifacts = list(listing("actions/artifacts", "artifacts", name=name))
    except OSError as error:
        stop(f"Cannot list this repository's artifacts: {error}. The job needs the permission `actions: read`.")
    # A fork's branch can have the same name, and its pull requests upload to this repository.
    trusted = [
        artifact
        for artifact in artifacts
        if not artifact["expired"]
        and (run := artifact.get("workflow_run"))
        and run["head_branch"] == branch
        and run["head_repository_id"] == run["repository_id"]
    ]
    if not trusted:
        stop(f"{branch} has no artifact {name}, or it has expired. Run the workflow there with `against: nothing`.")
    run = max(trusted, key=lambda artifact: artifact["created_at"])["workflow_run"]
    print(f"The baseline is from run {run['id']}, at commit {run['head_sha']}.")
    set_output("run-id", run["id"])


if __name__ == "__main__":
    main()
