import difflib
import gzip
import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import pytest_rocprof as rp
from pytest_rocprof.errors import InputError
from pytest_rocprof.model.criteria import CounterLimit
from pytest_rocprof.model.kernel import Kernel, Resources
from pytest_rocprof.model.run import Entry, Process
from pytest_rocprof.model.samples import Samples
from pytest_rocprof.store import read_run, runs
from pytest_rocprof.store.encoding import encode

from .runs import entry, run
from .runs import runs as any_run

#: Written by the first release. It must open in every later one, so it is never written again.
FORMAT_1 = Path(__file__).with_name("format-1.json")
VALIDATOR = jsonschema.Draft202012Validator(
    json.loads((Path(__file__).parents[2] / "schemas/run.schema.json").read_text())
)
seeded = settings(derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))


@pytest.fixture
def file(tmp_path):
    return tmp_path / "run.json"


@settings(seeded, max_examples=60)
@given(any_run)
def test_any_run_comes_back_whole_and_meets_the_schema(file, original):
    rp.save(original, file)
    VALIDATOR.validate(json.loads(file.read_text()))
    assert read_run(file) == original
    assert encode(read_run(file)) == file.read_text()


def test_a_file_of_format_1_opens_whole():
    loaded = rp.load(FORMAT_1)
    assert (str(loaded.device), loaded.backend) == ("AMD Instinct MI300X (gfx942, 304 CUs)", "rocprofv3")
    assert (loaded.complete, loaded.shards, loaded.shard_count) == (False, {1, 2}, 2)
    assert (loaded.commit, loaded.date) == ("0123abcd", "2026-01-02T03:04:05Z")
    assert (loaded.ungated, loaded.warnings) == ({"test_k.py::test_skipped": "skipped"}, ("About the run.",))
    assert loaded.tests["test_k.py::test_crash"] == Entry(error="It crashed.")

    test, gemm = loaded.tests["test_k.py::test_gemm[shape0]::step"], Kernel("gemm", (4096, 2, 1), (256, 1, 1))
    assert (test.inputs, test.location, test.warnings) == ("00ff", ("test_k.py", 7), ("About the test.",))
    assert test.counters == {gemm: {"SQ_WAVES": (12.5, 3)}}
    assert test.cold_cache
    criteria = test.criteria
    assert (criteria.threshold, criteria.kernel_thresholds, criteria.floor_ns) == (0.02, (("bias*", 0.1),), 500)
    assert (criteria.budgets, criteria.work) == ({"p99_ns": 2e6}, {"flops": 1e9})
    assert criteria.counter_limits == {"SQ_WAVES": CounterLimit(0.05, None)}

    process = test.processes[1]
    assert process.resources == {gemm: Resources(64, 0, 32, 1024, 0)}
    assert (process.card, process.versions, process.readings) == ("c0ffee", {"ROCm": "7.0"}, {"clock_mhz": 2100})
    assert (process.copy_bytes, process.device_ns) == ({"host to device": 4096}, {"GPU 0": 5, "GPU 1": 6})
    assert (process.host, process.copies) == (Samples.of([7, 8]), {"host to device": Samples.of([9])})
    # The durations were 100,000 + their rank, so this also pins which ranks thinned samples hold.
    for samples in (process.total, process.kernels[gemm]):
        assert (samples.count, len(samples.ns)) == (1000, 200)
        assert (samples.ns - 100_000).tolist() == samples.ranks.tolist()
    assert rp.compare(loaded, loaded).to_dict()["counts"]["unchanged"] == 1


def test_a_long_test_is_thinned_but_keeps_its_percentiles(file):
    durations = np.random.default_rng(0).lognormal(11, 0.3, 100_000).astype(int)
    samples = Samples.of(durations)
    rp.save(run(test=Entry((Process(samples, {Kernel("k"): samples}),))), file)
    assert file.stat().st_size < 4000
    kept = read_run(file).tests["test"].processes[0].kernels[Kernel("k")]
    assert kept.count == 100_000
    assert kept.quantiles([0, 0.5, 0.95, 0.99, 1]) == pytest.approx(np.quantile(durations, [0, 0.5, 0.95, 0.99, 1]))


def test_adding_a_test_only_adds_lines():
    before = encode(run(a=entry(kernel="x"), z=entry(kernel="z"))).replace(",\n", "\n").splitlines()
    after = encode(run(z=entry(kernel="z"), m=entry(kernel="m"), a=entry(kernel="x"))).replace(",\n", "\n").splitlines()
    assert {line[0] for line in difflib.ndiff(before, after)} == {" ", "+"}


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n\r\n").encode(),
        lambda text: json.dumps(json.loads(text), indent=4, sort_keys=True).encode(),
        lambda text: gzip.compress(text.encode()),
    ],
    ids=["bom", "utf-16", "crlf", "formatted", "gzip"],
)
def test_editors_and_formatters_change_nothing(file, saved):
    file.write_bytes(saved(FORMAT_1.read_text()))
    assert rp.load(file) == rp.load(FORMAT_1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 2', '"version": 3', "format version 3"),
        ('"version": 2', '"version": "2"', "at version"),
        (' "names"', '=======\n "names"', "merge conflict at line 7"),
        ('"backend": "rocprofv3",', '"backend": "rocprofv3"', "line 5, column 2"),
        ('"test_b"', '"test_a"', '"test_a" appears twice'),
        ('"total": [50,7000', '"total": [50,-7000', "at tests > test_b > processes > 0 > total"),
        ('"total": [50,7000,1', '"total": [50,7000,1.5', "at tests > test_b > processes > 0 > total"),
        ('"total": [50,7000', '"total": [5,7000', "test_b > processes > 0 > total: it holds 50 durations"),
        ('"total": [50,7000', '"total": [50,NaN', "not a finite number"),
        ('"total": [50,7000', '"total": [50,' + "9" * 30, "at tests > test_b > processes > 0 > total > 1"),
        ('"total": [50,7000', f'"total": [50,{2**56}', "total: a duration is impossibly long"),
        ('"total": [50,7000', '"totals": [50,7000', "at tests > test_b > processes > 0"),
        ('{"name":"', '{"name":"x', 'not in the "names" table'),
        ('"tests": {', '"tests": ' + "[" * 200_000, "nested"),
    ],
    ids=lambda value: value[:30],
)
def test_damage_is_reported_with_its_place(file, old, new, message):
    file.write_text(encode(run(test_a=entry(), test_b=entry(7000))).replace(old, new, 1))
    with pytest.raises(InputError, match=r"run\.json") as raised:
        rp.load(file)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "empty"),
        (b"[1]", "not a stored run"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b'{"format": "\xff"}', "not UTF-8"),
        (gzip.compress(b"{}" * 100)[:-9], "cut short"),
        (gzip.compress(b" " * 3 * 2**20), "over 2 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named_for_what_they_are(file, monkeypatch, content, message):
    monkeypatch.setattr(runs, "MOST_BYTES", 2 * 2**20)
    file.write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_run(file)


def places(value):
    for key in range(min(len(value), 3)) if isinstance(value, list) else value if isinstance(value, dict) else ():
        yield value, key
        yield from places(value[key])


@settings(seeded, max_examples=400)
@given(st.integers(0, 10**6), st.sampled_from([None, True, -1, 0, 1.0, 2.5, 10**30, "", "x", [], [[]], {}, {"x": 1}]))
def test_whatever_the_schema_refuses_is_refused_and_nothing_else_is_raised(file, position, value):
    document = json.loads(FORMAT_1.read_text())
    every = list(places(document))
    parent, key = every[position % len(every)]
    parent[key] = value
    file.write_text(json.dumps(document))
    try:
        read_run(file)
    except InputError:
        return
    VALIDATOR.validate(document)
