"""The reader has two routes to a rocpd file's dispatches: its tables, and the slower `kernels` view."""

import sqlite3
from contextlib import closing

import pytest

from pytest_rocprof.errors import InputError
from pytest_rocprof.readers import read_traces
from pytest_rocprof.readers.formats.rocprofv3 import rocpd
from tests.readers import formats
from tests.readers.formats import GEMM, LAUNCHES

DISPATCH_COLUMNS = {
    "event_id": "id + 50",
    "queue_id": 1,
    **{f"grid_size_{axis}": size for axis, size in zip("xyz", (256, 4, 1), strict=True)},
    **{f"workgroup_size_{axis}": size for axis, size in zip("xyz", (64, 2, 1), strict=True)},
    "group_segment_size": 512,
    "private_segment_size": 16,
}
SYMBOL_COLUMNS = {"arch_vgpr_count": "id * 4", "accum_vgpr_count": 8, "sgpr_count": 48}


def change(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def launches(path):
    [trace] = read_traces(path)
    table = trace.dispatches
    columns = [table.start_ns, table.end_ns, table.device, table.queue, table.correlation, *table.counters.values()]
    return sorted(
        zip(*columns, *([of[n] for n in table.kernel] for of in (table.kernels, table.resources)), strict=True)
    )


def test_the_tables_give_shapes_resources_ids_and_counters(tmp_path):
    path = formats.rocpd(tmp_path, [(launch.id, "SQ_WAVES", 10 * launch.id) for launch in LAUNCHES])
    for table, columns in (("rocpd_kernel_dispatch", DISPATCH_COLUMNS), ("rocpd_info_kernel_symbol", SYMBOL_COLUMNS)):
        for name, value in columns.items():
            change(path, f"ALTER TABLE {table} ADD {name}; UPDATE {table} SET {name} = {value}")
    change(path, "CREATE TABLE rocpd_event AS SELECT event_id AS id, id AS stack_id FROM rocpd_kernel_dispatch")
    x = LAUNCHES[2]
    shape = (GEMM, (256, 4, 1), (64, 2, 1))
    *numbers, kernel, resources = launches(path)[2]
    assert (*numbers, kernel) == (x.start, x.end, 2, 1, x.id, 10 * x.id, shape)
    assert resources._asdict() == {"vgpr": 28, "agpr": 8, "sgpr": 48, "lds_bytes": 512, "scratch_bytes": 16}


def test_both_routes_agree_on_real_files(corpus, monkeypatch):
    paths = sorted((corpus / "rocpd").rglob("*.db"))
    with monkeypatch.context() as patch:
        patch.delattr(rocpd, "_from_view")
        from_tables = list(map(launches, paths))
    monkeypatch.setattr(rocpd, "_from_tables", lambda database, brief: None)
    assert from_tables
    assert from_tables == list(map(launches, paths))


@pytest.mark.parametrize("brief", [False, True])
def test_dispatches_that_a_join_would_lose_are_an_error(tmp_path, brief):
    path = formats.rocpd(tmp_path)
    change(path, "DELETE FROM rocpd_info_kernel_symbol WHERE display_name = 'relu'")
    with pytest.raises(InputError, match="cut short"):
        read_traces(path, brief=brief)
