import re
import shutil
from pathlib import Path

import pytest

yaml = pytest.importorskip("yaml")
GITLAB = Path(__file__).parents[2] / "ci" / "gitlab"
JOBS = yaml.safe_load((GITLAB / "gpu-gate.yml").read_text())
DEFAULTS = JOBS[".gpu-gate-common"]["variables"]


@pytest.fixture
def job(repository, api):
    def run(name=".gpu-gate", **variables):
        predefined = {"CI": "true", "GITLAB_CI": "true", "CI_DEFAULT_BRANCH": "main", "CI_PROJECT_ID": "3"}
        predefined |= {"CI_API_V4_URL": api.url, "CI_JOB_TOKEN": "token-for-the-stand-in"}
        return repository.shell("\n".join(JOBS[name]["script"]), {**predefined, **DEFAULTS, **variables})

    return run


def test_the_default_branchs_artifact_is_the_baseline_and_a_failure_leaves_its_reports(job, repository, api):
    done = job(GPU_GATE_AGAINST="artifact", GPU_GATE_TOKEN="another")
    assert api.requests[0][2]["PRIVATE-TOKEN"] == "another"
    assert (done.returncode, "Cannot download the run of the job gpu-record on main" in done.stdout) == (1, True)

    done = job(GPU_GATE_AGAINST="nothing")
    assert done.returncode == 0, done.stdout
    saved = Path(shutil.make_archive(repository.path, "zip", repository.path, "rocprof-results")).read_bytes()
    address = "/projects/3/jobs/artifacts/main/download"
    api.routes["GET", address] = lambda query, body: saved if query == {"job": "gpu-record"} else None
    repository.commit(gemm=130_000)
    done = job(GPU_GATE_AGAINST="artifact")
    assert done.returncode == 1, done.stdout
    assert repository.verdicts() == {"gemm": "regressed", "norm": "unchanged"}
    assert api.requests[-1][2]["JOB-TOKEN"] == "token-for-the-stand-in"
    reports = JOBS[".gpu-gate-reports"]["artifacts"]["reports"]
    assert "gemm_kernel is" in (repository.path / reports["junit"]).read_text()
    assert 'rocprof_tests{verdict="regressed"} 1' in (repository.path / reports["metrics"]).read_text()


def test_the_merge_base_is_measured_and_variables_are_not_run_as_code(job, repository):
    assert "only a merge request pipeline" in job(GPU_GATE_AGAINST="merge-base").stdout
    base = repository.git("rev-parse", "HEAD")
    repository.commit(gemm=130_000, norm=55_000)
    done = job(
        GPU_GATE_AGAINST="merge-base",
        CI_MERGE_REQUEST_DIFF_BASE_SHA=base,
        GPU_GATE_THRESHOLD="20%",
        GPU_GATE_WARN_ONLY="true",
        GPU_GATE_PYTEST_ARGS="-k 'gemm or norm' -o markers=$(touch\\ ran)`touch\\ ran`",
    )
    assert done.returncode == 0, done.stdout
    assert repository.verdicts() == {"gemm": "regressed", "norm": "unchanged"}
    assert not (repository.path / "ran").exists()


def test_shards_are_judged_against_the_committed_baseline(job, repository):
    for shard in "12":
        done = job(".gpu-gate-shard", CI_NODE_INDEX=shard, CI_NODE_TOTAL="2")
        assert done.returncode == 0, done.stdout
    assert job(".gpu-gate-verdict", GPU_GATE_AGAINST="nothing").returncode == 0
    assert repository.shell("rocprof-gate accept rocprof-results/run.json", {}).returncode == 0
    done = job(GPU_GATE_STRICT="true")
    assert done.returncode == 0, done.stdout
    done = job(".gpu-gate-verdict")
    assert done.returncode == 0, done.stdout
    (repository.path / "rocprof-shards/2.json").unlink()
    assert job(".gpu-gate-verdict").returncode == 2
    assert "Shard 2 of 2 is absent" in (repository.path / "rocprof-results/junit.xml").read_text()
    shutil.rmtree(repository.path / "rocprof-shards")
    assert job(".gpu-gate-verdict").returncode == 2


@pytest.mark.parametrize("variables", [{"GPU_GATE_AGAINST": "main"}, {"GPU_GATE_STRICT": "yes"}])
def test_a_misspelt_choice_stops_the_job(job, variables):
    done = job(**variables)
    assert (done.returncode, "must be" in done.stdout) == (2, True)


def test_the_component_passes_each_input_on_with_the_templates_default():
    text = (GITLAB / "templates/gpu-gate.yml").read_text()
    header, body = yaml.safe_load_all(text)
    inputs = header["spec"]["inputs"]
    assert set(re.findall(r"\$\[\[ inputs\.(\S+) \]\]", text)) == inputs.keys()
    passed = body["$[[ inputs.name ]]"]["variables"]
    defaults = {name: inputs[value.split()[1].removeprefix("inputs.")]["default"] for name, value in passed.items()}
    assert defaults.items() <= DEFAULTS.items()
