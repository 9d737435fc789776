import json
import re
import shutil

import pytest

from .github_runner import GITHUB, PULL_REQUEST, REPOSITORY, TOKEN, Runner, yaml

ROOT = f"/repos/{REPOSITORY}"
RECORD = {"inputs": {"against": "nothing"}, "event_name": "push", "event": {}}
#: Ends the job quickly, with no report.
BROKEN = {"against": "nonsense", "comment": "true"}


@pytest.fixture
def runner(repository, api):
    return Runner(repository, api)


@pytest.fixture
def comments(api):
    """Pull request 7 has over a page of comments, one of which only imitates ours."""
    human = {"id": 0, "body": "<!-- pytest-rocprof rocprof-results -->", "user": {"type": "User"}}
    listed, ours = [human] * 130, []

    def post(query, body):
        ours.append({"id": len(ours) + 1, "user": {"type": "Bot"}, **body})
        api.routes["PATCH", f"{ROOT}/issues/comments/{len(ours)}"] = lambda query, body, own=ours[-1]: (
            own.update(body) or own
        )
        return ours[-1]

    api.routes["POST", f"{ROOT}/issues/7/comments"] = post
    api.routes["GET", f"{ROOT}/issues/7/comments"] = lambda query, body: (listed + ours)[
        100 * int(query["page"]) - 100 :
    ][:100]
    return ours


def refresh(runner):
    """The script of the example that commits the baseline."""
    script = yaml.safe_load((GITHUB / "examples/refresh.yml").read_text())["jobs"]["commit"]["steps"][-1]["run"]
    done = runner.repository.shell(script, {"RUNNER_TEMP": str(runner.artifact("rocprof-results").parent)})
    assert done.returncode == 0, done.stdout


def test_refresh_then_fail_then_accept_from_the_artifact_then_pass(runner, repository, comments):
    job = runner.run(**RECORD)
    assert job.status == 0, job.log
    refresh(runner)
    refresh(runner)
    assert repository.git("log", "--format=%s", "origin/main").count("Refresh the GPU baseline") == 1

    repository.commit(gemm=130_000)
    job = runner.run({"comment": "true"}, run_id=2)
    assert job.status == 1, job.log
    assert re.search(r"^::error file=test_gpu.py,line=\d+,.*gemm_kernel is", job.log, re.MULTILINE)
    assert "Failed: 1 of 2 tests regressed" in job.summary
    assert job.summary in comments[0]["body"]
    uploaded = {file.name for file in runner.artifact("rocprof-results", 2).iterdir()}
    assert uploaded == {"report.html", "report.md", "report.json", "junit.xml", "run.json"}

    accept = re.search(r"^rocprof-gate accept .*", job.summary, re.MULTILINE)[0].replace("TEST_NAME", "gemm")
    assert repository.shell(accept, {"PYTEST_ROCPROF_ROCPROFV3": "absent"}).returncode == 0
    job = runner.run({"comment": "true"}, run_id=3)
    assert job.status == 0, job.log
    (comment,) = comments
    assert "Passed: no regression in 2 tests" in comment["body"]


def listed_artifact(run_id, *, branch="main", head_repository=1, expired=False):
    run = {
        "id": run_id,
        "head_branch": branch,
        "head_sha": "abc",
        "repository_id": 1,
        "head_repository_id": head_repository,
    }
    return {"expired": expired, "created_at": f"2026-01-0{run_id}T00:00:00Z", "workflow_run": run}


def test_the_last_artifact_of_our_own_main_is_the_baseline(runner, repository, api):
    others = [
        listed_artifact(6, head_repository=2),
        listed_artifact(7, branch="topic"),
        listed_artifact(8, expired=True),
    ]
    api.routes["GET", f"{ROOT}/actions/artifacts"] = lambda query, body: {"artifacts": others}
    job = runner.run({"against": "artifact"})
    assert (job.status, "main has no artifact rocprof-results-baseline" in job.log) == (2, True)

    runner.run(**RECORD, run_id=5)
    others += [listed_artifact(4), listed_artifact(5)]
    repository.commit(norm=70_000)
    job = runner.run({"against": "artifact", "warn-only": "true"}, run_id=9)
    assert job.status == 0, job.log
    assert repository.verdicts() == {"gemm": "unchanged", "norm": "regressed"}
    assert not runner.artifact("rocprof-results-baseline", 9).exists()
    assert {headers["Authorization"] for _, _, headers in api.requests} == {f"Bearer {TOKEN}"}


def test_the_merge_base_is_measured_and_inputs_are_not_run_as_code(runner, repository):
    assert "fetch-depth: 0" in runner.run({"against": "merge-base", "branch": "$(touch ran)"}).log
    repository.commit(gemm=130_000, norm=55_000)
    arguments = "-k 'gemm or norm' -o 'markers=$(touch ran); `touch ran`'"
    job = runner.run({"against": "merge-base", "threshold": "20%", "pytest-args": arguments})
    assert job.status == 1, job.log
    assert repository.verdicts() == {"gemm": "regressed", "norm": "unchanged"}
    assert not (repository.path / "ran").exists()


def test_shards_get_one_verdict_and_an_absent_one_fails_it(runner, repository):
    runner.run(**RECORD)
    refresh(runner)
    repository.commit(gemm=130_000)
    for shard in (1, 2):
        job = runner.run({"against": "nothing", "shard": f"{shard}/2", "artifact-name": f"shard-{shard}"})
        assert job.status == 0, job.log
        shutil.copytree(runner.artifact(f"shard-{shard}"), repository.path / "rocprof-shards" / str(shard))
    job = runner.run({"runs": "rocprof-shards"})
    assert job.status == 1, job.log
    assert repository.verdicts() == {"gemm": "regressed", "norm": "unchanged"}
    shutil.rmtree(repository.path / "rocprof-shards/2")
    job = runner.run({"runs": "rocprof-shards", "warn-only": "true"})
    assert (job.status, "Shard 2 of 2 is absent" in job.summary) == (2, True)


def test_no_baseline_is_an_error_and_the_comment_never_stays_green(runner, repository, comments):
    (repository.path / "rocprof-results").mkdir()
    (repository.path / "rocprof-results/report.md").write_text("Passed, in an earlier job")
    job = runner.run({"comment": "true"})
    assert job.status == 4, job.log
    assert "The job failed" in comments[0]["body"]
    assert "Passed" not in comments[0]["body"]


def test_a_comment_that_fails_leaves_the_verdict_alone(runner):
    job = runner.run({"against": "nothing", "comment": "true", "pytest-args": "-k gemm"})
    assert job.status == 0, job.log
    assert "::warning title=pytest-rocprof::Could not comment (HTTP Error 403" in job.log


def test_a_fork_or_a_job_with_no_token_calls_no_api(runner, api):
    fork = json.loads(json.dumps(PULL_REQUEST).replace(REPOSITORY, "someone/kernels"))
    for job in (runner.run(BROKEN, event=fork), runner.run({**BROKEN, "token": ""})):
        assert "no token that may comment" in job.log
    assert api.requests == []


def test_a_forks_report_is_posted_on_the_pull_request_that_github_names(runner, api, comments):
    runner.artifact("rocprof-results", 5).mkdir(parents=True)
    (runner.artifact("rocprof-results", 5) / "report.md").write_text("## Failed\n" + "x" * 100_000)
    pulls = [{"number": 6, "head": {"sha": "older"}}, {"number": 7, "head": {"sha": "abc"}}]
    api.routes["GET", f"{ROOT}/pulls"] = lambda query, body: pulls if query["head"] == "someone:topic" else []
    run = {"id": 5, "head_sha": "abc", "head_branch": "topic", "head_repository": {"owner": {"login": "someone"}}}
    runner.run(action=GITHUB / "comment", event_name="workflow_run", event={"workflow_run": run})
    assert "## Failed" in comments[0]["body"]
    assert len(comments[0]["body"]) < 65_536
