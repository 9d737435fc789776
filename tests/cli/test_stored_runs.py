"""`compare`, `merge` and `accept`."""

import csv
import json
import shlex
from pathlib import Path

import pytest

import pytest_rocprof as rp
from pytest_rocprof.cli import main
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.run import Entry
from tests.store.runs import entry, run


@pytest.fixture
def gate(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    rp.save(run(a=entry(100_000), b=entry(100_000, kernel="=cmd()")), "gpu-baselines/ours.json")
    rp.save(run(Device("MI210", "gfx90a", 104), a=entry(900_000)), "gpu-baselines/other.json")
    rp.save(run(a=entry(150_000), b=entry(150_000, kernel="=cmd()")), "slow.json")

    def gate(line, status):
        assert main(shlex.split(line)) == status
        out, err = capsys.readouterr()
        return err if status == 2 else out

    return gate


def test_compare_picks_the_devices_baseline_and_offers_a_command_that_works(gate):
    out = gate("compare gpu-baselines slow.json --report out/report.md", 1)
    assert "gemm is 50.0% slower" in out
    assert "gemm" in Path("out/report.md").read_text()
    gate("compare gpu-baselines slow.json --warn-only", 0)
    gate("compare gpu-baselines slow.json --threshold 60%", 0)
    gate(out.split("To accept: rocprof-gate ")[1].split("\n")[0], 0)
    gate("compare gpu-baselines slow.json", 0)


def test_compare_prints_json_and_csv(gate):
    assert json.loads(gate("compare gpu-baselines slow.json --format json", 1))["outcome"] == "failed"
    rows = list(csv.DictReader(gate("compare gpu-baselines slow.json --format csv", 1).splitlines()))
    assert {row["name"] for row in rows if row["kind"] == "kernel"} == {"gemm", "'=cmd()"}
    assert {round(float(row["change"]), 2) for row in rows} == {0.5}


def test_several_files_a_side_count_once_each(gate):
    Path("again.json").write_bytes(Path("slow.json").read_bytes())
    out = gate("compare gpu-baselines/ours.json --vs slow.json ./slow.json again.json --format json", 1)
    assert json.loads(out)["tests"]["a"]["total"]["after"]["processes"] == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("compare slow.json", "two sides"),
        ("compare slow.json absent.json", "absent.json"),
        ("compare gpu-baselines/other.json slow.json", "different devices"),
        ("compare gpu-baselines .", "on both sides"),
        ("compare gpu-baselines slow.json --threshold 3", '"3%"'),
        ("merge gpu-baselines -o all.json", "cannot merge"),
        ("merge slow.json -o all.csv", "a .json file"),
        ("accept slow.json -k nothing", "no test in the run matches"),
    ],
)
def test_bad_input_exits_2_with_the_reason(gate, line, message):
    assert message in gate(line, 2)


def test_a_run_with_an_error_in_it_is_not_green_and_not_accepted(gate):
    rp.save(run(a=entry(100_000), b=Entry(error="it crashed")), "crash.json")
    assert "it crashed" in gate("compare gpu-baselines crash.json --warn-only", 2)
    assert "nothing to accept" in gate("accept crash.json -k b", 2)
    assert "Left out" in gate("accept crash.json --prune", 0)
    assert rp.load("gpu-baselines/ours.json").tests["b"].processes


def test_accept_takes_only_the_chosen_tests(gate):
    assert "1 rewritten" in gate("accept slow.json -k 'a*'", 0)
    tests = json.loads(gate("compare gpu-baselines slow.json --format json", 1))["tests"]
    assert {key: test["verdict"] for key, test in tests.items()} == {"a": "unchanged", "b": "regressed"}


def test_the_real_stencil_pair_blames_one_kernel_and_its_registers(gate, corpus):
    first, second = sorted(corpus.glob("rocprof-v1-csv/*stencil*/*run[12]*"))
    (test,) = json.loads(gate(f"compare {first} {second} --format json", 1))["tests"].values()
    (blamed,) = [kernel for kernel in test["kernels"] if kernel["verdict"] == "regressed"]
    assert "compute_fd_x_kernel" in blamed["name"]
    assert any("VGPR" in cause for cause in blamed["causes"])


def test_old_baselines_in_a_subfolder_do_not_blur_the_verdict(gate):
    rp.save(rp.load("slow.json"), "gpu-baselines/old/ours.json")
    assert "pools" not in gate("compare gpu-baselines slow.json", 1)


def test_accept_writes_where_pytest_will_look_or_asks(gate, monkeypatch):
    Path("tests").mkdir()
    monkeypatch.chdir("tests")
    assert "Baseline ../gpu-baselines/ours.json" in gate("accept ../slow.json", 0)
    Path("../pytest.ini").write_text("[pytest]\nrocprof_baseline = perf")
    assert "--baseline=PATH" in gate("accept ../slow.json", 2)


def test_cold_and_warm_caches_are_not_compared(gate):
    rp.save(run(a=entry(100_000, cold_cache=True)), "cold.json")
    assert "Only this run had cold caches" in gate("compare gpu-baselines cold.json", 2)
