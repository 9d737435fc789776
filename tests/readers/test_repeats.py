"""A trace that an earlier run left in a folder is not pooled with the new one."""

import pytest

import pytest_rocprof as rp
from pytest_rocprof import cli
from pytest_rocprof.errors import InputError
from tests.readers import formats
from tests.readers.formats import T0, Launch


def runs(folder, factors, *, subfolder="", slowed=("gemm", "norm")):
    """One trace for each factor, a second apart. `norm` is a twentieth of the time."""
    for n, factor in enumerate(factors, 1):
        launches = []
        for step, (name, ns) in enumerate([("gemm", 95_000), ("norm", 5_000)] * 10):
            start = T0 + n * 10**9 + step * 10**6
            launches.append(Launch(step, name, 0, start, start + round(ns * (factor if name in slowed else 1))))
        formats.kernel_csv(folder / subfolder.format(n), launches, prefix=f"{n}_")
    return folder


@pytest.mark.parametrize(
    ("factors", "options", "cut"),
    [
        ([1, 3], {}, 1),
        ([1.1, 1], {}, 1),
        ([1, 1.01, 0.99, 1.1, 1.11], {}, 3),
        ([1, 1.1, 1.1, 1.1, 1.1, 1.1], {}, 1),
        ([1, 1.5], {"slowed": ["norm"]}, 1),
        ([1, 1, 2], {"subfolder": "run{}"}, 2),
        ([1, 1, 1, 1.2], {"subfolder": "3f9a0c{}b"}, 3),
        ([1, 1.1], {"subfolder": "node0{}"}, 1),
    ],
)
def test_a_step_between_runs_is_refused_with_both_files(tmp_path, factors, options, cut):
    with pytest.raises(
        InputError, match=rf"/{cut}_kernel_trace.csv and .*/{cut + 1}_kernel_trace.csv do not look like"
    ):
        rp.load(runs(tmp_path, factors, **options))


@pytest.mark.parametrize(
    ("factors", "options"),
    [
        ([1, 1.03], {}),
        ([1, 1.01, 1.2, 0.99, 1], {}),
        ([1, 1.05, 0.97, 1.12, 1.08], {}),
        ([1.2, 1, 1.01, 1, 0.99], {}),
        ([1, 1.1], {"subfolder": "{}"}),
        ([1, 1.1], {"subfolder": "run{}/host"}),
        ([1, 1.01, 0.99], {"subfolder": "node0{}"}),
    ],
)
def test_noisy_repeats_are_pooled(tmp_path, factors, options):
    assert len(rp.load(runs(tmp_path, factors, **options)).tests["trace"].processes) == len(factors)


def test_a_counter_pass_is_no_leftover(tmp_path):
    formats.counter_csv(runs(tmp_path, [1]), {"SQ_WAVES": 1})
    assert len(rp.load(tmp_path).tests["trace"].processes) == 1


def test_convert_refuses_the_folder_but_takes_files_that_are_named(tmp_path, capsys):
    folder, command = runs(tmp_path / "in", [1, 3]), ["convert", "--format=run", f"--output={tmp_path / 'run.json'}"]
    assert cli.main([*command, str(folder)]) == 2
    assert "name each file" in capsys.readouterr().err
    assert cli.main([*command, *map(str, folder.iterdir())]) == 0
