import os
import random

import pytest

from pytest_rocprof.backends.rocprofv3.counter_catalog import PRESETS
from pytest_rocprof.backends.rocprofv3.counters import plan_counters, read_pmc_file, screen_counters
from pytest_rocprof.devices import visible_gpus
from pytest_rocprof.errors import InputError, UsageError
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.rounds import Part, Rows, counter_means
from pytest_rocprof.model.run import Counter
from pytest_rocprof.readers import read_traces
from tests.standin import install
from tests.standin.sysfs import MODELS

MI210, MI300X, RADEON = (Device(architecture=name) for name in ("gfx90a", "gfx942", "gfx1201"))
GEMM = Kernel("gemm")


def means(**values):
    return {GEMM: {name: Counter(value, 5) for name, value in values.items()}}


@pytest.fixture
def hardware(tmp_path, monkeypatch):
    """The stand-in's own tables. Where the real tool would abort, this raises."""
    install(tmp_path, monkeypatch)
    monkeypatch.setattr(os, "abort", lambda: pytest.fail("rocprofv3 would abort"))
    return pytest.importorskip("standin_counters")


@pytest.mark.parametrize("architecture", MODELS)
def test_presets_use_only_what_exists_and_fits(hardware, tmp_path, architecture):
    agent = {"name": architecture, "folder": tmp_path / "standin/sys/class/drm/renderD128/device"}
    for names in [*([preset] for preset in PRESETS), list(PRESETS)]:
        passes = plan_counters(names, Device(architecture=architecture)).passes
        assert 1 <= len(passes) <= 3
        assert all(tuple(hardware.collect(group, agent, "6.3", {})) == group for group in passes)


def test_any_choice_is_split_into_passes_that_fit(hardware):
    known = [name for name in hardware.KNOWN if not name.startswith("GL2C")]
    for seed in range(200):
        names = random.Random(seed).sample(known, 1 + seed % len(known))
        passes = plan_counters(names, MI210).passes
        assert sorted(name for group in passes for name in hardware.collect(group, {"name": "gfx90a"}, "6.3", {})) == (
            sorted(names)
        )


def test_names_of_unknown_cost_go_alone():
    passes = plan_counters(["sq_waves", "fetch_size", "VFetchInsts", "GRBM_COUNT", "SQ_WAVES"], MI210).passes
    assert passes == (("SQ_WAVES", "GRBM_COUNT"), ("FETCH_SIZE",), ("VFetchInsts",))


@pytest.mark.parametrize(
    ("name", "device", "collected", "value"),
    [
        ("GPUBusy", MI300X, {"GPU_UTIL": 93}, 93),
        ("L2CacheHit", MI300X, {"TCC_HIT_sum": 30, "TCC_MISS_sum": 10}, 75),
        ("TCC_HIT", RADEON, {"GL2C_HIT": 7}, 7),
    ],
)
def test_a_name_that_the_gpu_lacks_is_taken_from_its_equivalent(name, device, collected, value):
    plan = plan_counters([name], device)
    assert plan.passes == (tuple(collected),)
    assert f"has no {name}" in plan.notes[0]
    good, warnings = screen_counters([name, *collected], means(**collected), device)
    assert (good[GEMM][name].mean, warnings) == (value, [])


@pytest.mark.parametrize(
    ("name", "message"), [("--help", "not a counter's name"), ("A B", "not a counter's name"), ("cache", "Name them")]
)
def test_bad_requests(name, message):
    with pytest.raises(UsageError, match=message):
        plan_counters([name], Device(architecture="gfx1400"))


def test_a_missing_counter_is_reported():
    values = means(SQ_WAVES=4, GPU_UTIL=90)
    good, [of_preset, warning] = screen_counters(["occupancy", "VALUUtilisation"], values, MI300X)
    assert good == values
    assert "OccupancyPercent did not come back" in of_preset
    assert "VALUUtilisation did not come back" in warning
    assert "Did you mean VALUUtilization?" in warning


def test_a_zero_is_kept_only_where_it_can_be_true():
    good, [warning] = screen_counters([], means(SQ_WAVES=0, SQ_LDS_BANK_CONFLICT=0), MI300X)
    assert good == means(SQ_LDS_BANK_CONFLICT=0)
    assert warning.startswith("SQ_WAVES read zero")


def test_a_radeon_s_zero_is_believed_only_in_the_stable_power_state(tmp_path, monkeypatch):
    standin = install(tmp_path, monkeypatch, architecture="gfx1151")
    device, values = visible_gpus(os.environ)[0].device, means(SQ_WAVES=4, FETCH_SIZE=0)
    good, [warning] = screen_counters(["FETCH_SIZE"], values, device)
    assert good == means(SQ_WAVES=4)
    assert "stable_std" in warning
    assert "stable_std" in plan_counters(["memory"], device).notes[0]
    standin.set_reading("power_dpm_force_performance_level", "profile_standard")
    assert screen_counters(["FETCH_SIZE"], values, device) == (values, [])
    assert plan_counters(["memory"], device).notes == ()


@pytest.mark.parametrize(("state", "counts"), [("default-power", False), ("profile-standard", True)])
def test_real_zeros_from_the_power_state(corpus, state, counts):
    [trace] = read_traces(corpus / "rocprofv3-csv/gfx1201-zero-counters" / state)
    rows = trace.dispatches.kernel.argsort()
    good, warnings = screen_counters(["GL2C_EA_RDREQ"], counter_means([Part(trace, Rows(rows, rows * 0))]), RADEON)
    assert (bool(good), bool(warnings)) == (counts, not counts)


PMC = "# cache\npmc: TCC_HIT_sum TCC_MISS_sum\npmc: GPUBusy\n"


@pytest.mark.parametrize(
    "data",
    [
        PMC.encode(),
        PMC.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        PMC.replace("\n", "\r").encode("utf-16"),
        PMC.upper().encode(),
        PMC.lower().replace(" ", "\xa0").encode("cp1252"),
        b'"pmc:";"TCC_HIT_sum";"TCC_MISS_sum"\n;;\npmc:;GPUBusy;',
        b"pmc : TCC_HIT_sum, TCC_MISS_sum,  # L2\n\tpmc:GPUBusy\npmc:\nrange: 0:4\ngpu: 0\nkernel: gemm<float>\n",
    ],
)
def test_pmc_files_as_people_save_them(tmp_path, data):
    (tmp_path / "in.txt").write_bytes(data)
    assert read_pmc_file(tmp_path / "in.txt") == [("TCC_HIT_sum", "TCC_MISS_sum"), ("GPUBusy",)]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"# nothing\n", "names no counters"),
        (b"pmc: A\nSQ_WAVES\n", "line 2: 'SQ_WAVES' does not start with `pmc:`"),
        (b'{"jobs": [{"pmc": ["SQ_WAVES"]}]}', "JSON and YAML are not read"),
        (b"pmc: SQ_WAVES -o", "'-o' is not a counter's name"),
        (b"PK\3\4\0\0", "not plain text"),
        pytest.param(b"\n" * (2**20 + 1), "over 1 MiB", id="large"),
        (None, "cannot read"),
    ],
)
def test_bad_pmc_files(tmp_path, data, message):
    if data is not None:
        (tmp_path / "in.txt").write_bytes(data)
    with pytest.raises(InputError, match=message):
        read_pmc_file(tmp_path / "in.txt")
