import pytest

from pytest_rocprof import cli
from pytest_rocprof.errors import InputError, UsageError
from pytest_rocprof.readers.timings import Columns, read_timings

#: As Triton's `perf_report` saves it.
TRITON = "M,N,Triton (ms),Torch (ms)\n128.000000,64.000000,0.012500,0.020000\n256.000000,64.000000,1.250000,2.000000\n"
COLUMNS = Columns(("M", "N"), ("Triton",))
EXPECTED = {"Triton[M=128,N=64]": [12_500], "Triton[M=256,N=64]": [1_250_000]}


def read(folder, text, columns=COLUMNS):
    path = folder / "timings"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_timings(path, columns)


def times(run):
    return {name: [ns for p in entry.processes for ns in p.total.ns.tolist()] for name, entry in run.tests.items()}


SAME = {
    "as saved": TRITON,
    "utf-16": TRITON.replace("\n", "\r\n").encode("utf-16"),
    "from a spreadsheet": "Title;;;\n\n" + TRITON.replace(",", ";").replace(".", ",") + ";;;\n",
    "sizes in other spellings": TRITON.replace("128.000000", "1.28E+02").replace("256.000000", "256"),
    "other case": TRITON.lower(),
    "among a log": f"Running M, N sweep with Triton\n{TRITON}Done, goodbye\n",
    "log with as many commas": TRITON.replace("\n256", "\nWarning: slow, cold, old, retrying\n256"),
    "coloured": "M  N  Triton (ms)\n128  64  0.0125\nINFO  still  running\n256  64  \x1b[1;31m1.25\x1b[0m\n0 failed\n",
    "markdown": "| M | N | Triton |\n|---|---|---:|\n| 128 | 64 | 12.5 us |\n| 256 | 64 | 1.25ms |\n",
    "aligned": "     M     N  Triton (ms)  Torch Native (ms)\n"
    "0  128.0  64.0   0.0125  0.02\n1  256.0  64.0   1.25  2.0\nDone\n",
    "words for the unit": "M\tN\tTriton (Time in microseconds)\n128\t64\t12.5\n256\t64\t1.25e3\n",
}


@pytest.mark.parametrize("form", SAME)
def test_same_result(tmp_path, form):
    run = read(tmp_path, SAME[form])
    assert (times(run), run.warnings) == (EXPECTED, ())


def test_each_time_column_gives_tests_and_repeated_rows_are_rounds(tmp_path):
    run = read(tmp_path, "op,fwd_us,bwd\nadd,2,5\nadd,1,nan\nmul,3,\n", Columns(("op",), ("fwd_us", "bwd"), "us"))
    assert times(run) == {"fwd_us[op=add]": [1000, 2000], "fwd_us[op=mul]": [3000], "bwd[op=add]": [5000]}
    assert run.ungated == {"bwd[op=mul]": "skipped: line 4 has no time"}


def test_a_lower_rate_is_a_longer_time(tmp_path):
    run = read(tmp_path, "M,N,Triton (GB/s)\n1,1,2000\n2,1,500\n")
    assert list(times(run).values()) == [[500_000], [2_000_000]]
    assert "is a rate" in run.warnings[0]


def test_tables_that_triton_prints_are_told_apart_by_their_headings(tmp_path):
    text = "".join(f"{name}:\n   M  N  Triton (ms)\n0  1  2  {ms}\n" for name, ms in (("fwd", 1), ("bwd", 3)))
    assert times(read(tmp_path, text)) == {"bwd::Triton[M=1,N=2]": [3 * 10**6], "fwd::Triton[M=1,N=2]": [10**6]}


@pytest.mark.parametrize("gap", ["  ", ",", " | "])
@pytest.mark.parametrize("other", ["M N Apex", "\nrows columns GB", "bwd:\nrows columns GB"])
def test_a_table_ends_at_another_header(tmp_path, other, gap):
    run = read(tmp_path, f"M N ms\n1 2 3\n{other}\n1 2 40\n".replace(" ", gap), Columns(("M", "N"), ("ms",)))
    assert times(run) == {"ms[M=1,N=2]": [3 * 10**6]}
    assert "starts a table that lacks" in run.warnings[0]


@pytest.mark.parametrize(("title", "unit"), [("BW (GB/s)", "us"), ("BW (us)", "GB/s")])
def test_the_option_cannot_turn_a_rate_into_a_time(tmp_path, title, unit):
    with pytest.raises(InputError, match="One is a rate and the other a time"):
        read(tmp_path, f"M,{title}\n1,2\n", Columns(("M",), ("BW",), unit))


def test_the_files_of_a_folder_are_repeats_unless_the_file_is_a_key(tmp_path):
    (tmp_path / "fwd.csv").write_text("M,ms\n1,1\n")
    (tmp_path / "bwd.csv").write_text("M,ms\n1,3\n")
    (tmp_path / "notes.txt").write_text("no table\n")
    with pytest.raises(InputError, match="do not look like runs of the same code"):
        read_timings(tmp_path, Columns(("M",), ("ms",)))
    assert list(read_timings(tmp_path, Columns(("FILE", "M"), ("ms",))).tests) == [
        "ms[FILE=bwd,M=1]",
        "ms[FILE=fwd,M=1]",
    ]


REFUSED = {
    "has no table with the columns 'M', 'N', 'Triton'": "M,K,Triton (ms)\n1,2,3\n",
    "does not say its unit": "M,N,Triton\n1,2,3\n",
    "line 3: Triton .ms. is 'OOM', which is not a plain number": "M,N,Triton (ms)\n1,2,3\n2,2,OOM\n",
    "thousands or for decimals": "M;N;Triton (us)\n1;2;1,250\n",
    "line 2 does not have the header's 3 fields": "M,N,Triton (ms)\n1,2\n",
    "several of its columns are called 'Triton'": "M,N,Triton (ms),Triton (GB/s)\n1,2,3,4\n",
    "line 3, '2  2  OOM', looks like a row": "M  N  Triton (ms)\n1  2  3\n2  2  OOM\n",
    "line 2, 'b c FAILED', looks like a row": "M N Triton (ms)\nb c FAILED\n",
    "line 3, '2  no kernel fits', looks like a row": "M  N  Triton (ms)\n1  2  3\n 2  no kernel fits\n",
    "line 3, 'b  c  unsupported', looks like a row": "M  N  Triton (ms)\na  c  3\nb  c  unsupported\n",
    "line 3: Triton .ms. is 'no kernel'": "M,N,Triton (ms)\na,c,3\nbig b, c, no kernel\n",
    "has no rows": "M,N,Triton (ms)\n",
}


@pytest.mark.parametrize("message", REFUSED)
def test_refused_with_the_cause(tmp_path, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, REFUSED[message])


@pytest.mark.parametrize("arguments", [((), ("ms",)), (("M",), ()), (("M",), ("t",), "hours")])
def test_columns_that_make_no_sense(arguments):
    with pytest.raises(UsageError):
        Columns(*arguments)


@pytest.mark.parametrize(("factor", "status"), [(1.001, 0), (1.2, 1)])
def test_compare(tmp_path, factor, status):
    for side, scale in (("before", 1), ("after", factor)):
        (tmp_path / side).mkdir()
        for n in range(5):
            (tmp_path / side / f"{n}.csv").write_text(TRITON.replace("1.250000", f"{scale + n / 500:.6f}"))
    options = ["--key-column=M", "--key-column=N", "--time-column=Triton"]
    assert cli.main(["compare", str(tmp_path / "before"), str(tmp_path / "after"), *options]) == status
