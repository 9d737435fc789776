"""The page of a run with no baseline, in Chromium."""

from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.run import Entry, Process
from pytest_rocprof.reports.files import write_report

from .. import builders as make
from .pages import expect, row_of


def test_each_launch_shape_has_a_row_of_its_own(visit, path):
    kernels = {Kernel("k", (size, 1, 1), (64, 1, 1)): make.Samples.of([size * 100] * 50) for size in (128, 4096)}
    write_report(path, None, make.run({"t": Entry((Process(make.samples(422_400), kernels),))}))
    rows = visit().locator(".inner")
    expect(rows.locator(".toggle")).to_contain_text(["total", "k (grid 4096x1x1", "k (grid 128x1x1"])
    expect(rows.locator("[data-label=P50]")).to_contain_text(["us", "409.6 us", "12.80 us"])


def test_a_hot_spot_leads_to_its_kernel_in_each_test(visit, path):
    tests = {"t.py::a": make.entry({"gemm": 9000, "bias": 100}), "t.py::b": make.entry({"gemm": 50, "norm": 500})}
    write_report(path, None, make.run(tests))
    page = visit()
    page.locator("#hot-spots .toggle").first.click()
    expect(page.locator("#hot-spots li a")).to_have_text(["t.py::a", "t.py::b"])
    page.locator("#hot-spots li a").last.click()
    expect(row_of(page, "t.py::b").get_by_role("button", name="gemm")).to_be_focused()
