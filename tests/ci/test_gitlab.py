"""Each example, from a repository that holds only its tests, by the steps in docs/ci.md."""

import re

import pytest

from .gitlab_runner import GITLAB, JOB_TOKEN, TEMPLATE, GitLab, example, yaml
from .repository import processes, verdicts

ACCEPT = "rocprof-gate accept rocprof-results/run.json"


@pytest.fixture
def gitlab(repository, api):
    return GitLab(repository, api)


def test_committed(gitlab, repository):
    config = example("committed")
    repository.push("topic")
    pipeline = gitlab.merge_request(config).expect({"gpu-gate": 4}, "no baseline", ACCEPT)
    repository.accept(ACCEPT, pipeline.results("gpu-gate"), "rocprof-results")
    repository.push("topic")
    pipeline = gitlab.merge_request(config, GPU_GATE_STRICT="true").expect({"gpu-gate": 0})
    assert processes(pipeline.results("gpu-gate")) == {"gemm": 1, "gemm_t": 1}


def test_artifact_for_a_merge_request_that_does_not_target_main(gitlab, repository, api):
    config = example("artifact")
    repository.push("feature")
    repository.push("topic", gemm=130_000)
    gitlab.merge_request(config).expect({"gpu-gate": 1}, "Found no run of the job gpu-record on main")
    api.faults += [401]
    gitlab.merge_request(config, GPU_GATE_TOKEN="another").expect({"gpu-gate": 1}, "token was refused")
    assert api.requests[-1][2]["PRIVATE-TOKEN"] == "another"

    gitlab.on_branch(config).expect({"gpu-record": 0})
    api.faults += [502]
    pipeline = gitlab.merge_request(config, target="feature").expect({"gpu-gate": 1}, "the baseline is from main")
    results = pipeline.results("gpu-gate")
    assert verdicts(results) == {"gemm": "regressed", "gemm_t": "unchanged"}
    assert api.requests[-1][2]["JOB-TOKEN"] == JOB_TOKEN
    assert "gemm_kernel is" in (results / "junit.xml").read_text()
    assert 'rocprof_tests{verdict="regressed"} 1' in (results / "metrics.txt").read_text()


@pytest.mark.parametrize("merged_results", [False, True])
def test_merge_base_does_not_blame_mains_slowdown_and_variables_are_not_run_as_code(gitlab, repository, merged_results):
    repository.push("topic", gemm=130_000)
    repository.push("main", start="main", gemm_t=80_000)
    pipeline = gitlab.merge_request(
        example("committed"),
        merged_results=merged_results,
        GPU_GATE_AGAINST="merge-base",
        GPU_GATE_THRESHOLD="20%",
        GPU_GATE_WARN_ONLY="true",
        GPU_GATE_PYTEST_ARGS="-k 'gemm or norm' -o markers=$(touch\\ ran)`touch\\ ran`",
    ).expect({"gpu-gate": 0})
    assert verdicts(pipeline.results("gpu-gate")) == {"gemm": "regressed", "gemm_t": "unchanged"}
    assert not list(gitlab.folder.rglob("ran"))


def test_shards(gitlab, repository):
    config = example("shards")
    pipeline = gitlab.on_branch(config).expect({"gpu-measure": 0, "gpu-verdict": 0})
    repository.accept(ACCEPT, pipeline.results("gpu-verdict"), "rocprof-results")
    repository.push("main")

    repository.push("topic", gemm=130_000)
    results = gitlab.merge_request(config).expect({"gpu-measure": 1, "gpu-verdict": 1}).results("gpu-verdict")
    assert verdicts(results) == {"gemm": "regressed", "gemm_t": "unchanged"}
    assert processes(results) == {"gemm": 2, "gemm_t": 1}
    assert "1 rewritten, 1 unchanged" in repository.accept(ACCEPT, results, "rocprof-results")

    (repository.path / "broken").touch()
    repository.push("topic")
    gitlab.merge_request(config, GPU_GATE_INSTALL="").expect({"gpu-measure": 1, "gpu-verdict": 2})


@pytest.mark.parametrize(
    ("variables", "message"),
    [
        ({"GPU_GATE_AGAINST": "main"}, "must be committed"),
        ({"GPU_GATE_STRICT": "yes"}, "must be true or false"),
        ({"GPU_GATE_AGAINST": "merge-base"}, "only a merge request pipeline"),
    ],
)
def test_a_choice_that_cannot_work_stops_the_job(gitlab, variables, message):
    pipeline = gitlab.on_branch(example("artifact"), **variables)
    assert (pipeline.jobs["gpu-record"] > 0, message in pipeline.log) == (True, True)


def test_the_component_passes_each_input_on_with_the_templates_default():
    text = (GITLAB / "templates/gpu-gate.yml").read_text()
    header, body = yaml.safe_load_all(text)
    inputs = header["spec"]["inputs"]
    assert set(re.findall(r"\$\[\[ inputs\.(\S+) \]\]", text)) == inputs.keys()
    passed = body["$[[ inputs.name ]]"]["variables"]
    defaults = {name: inputs[value.split()[1].removeprefix("inputs.")]["default"] for name, value in passed.items()}
    assert defaults.items() <= TEMPLATE[".gpu-gate-common"]["variables"].items()
