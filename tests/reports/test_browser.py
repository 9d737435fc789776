"""The pages in Chromium, opened from disk."""

import shutil

import pytest

from pytest_rocprof.analysis.comparison.values import Verdict
from pytest_rocprof.analysis.history import build_history
from pytest_rocprof.cli import main
from pytest_rocprof.reports.files import write_report
from pytest_rocprof.reports.html import history
from pytest_rocprof.reports.html.page import anchor

from . import builders as make

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if not program:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as started:
        yield started.chromium.launch(executable_path=program, args=QUIET)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "report.html"


@pytest.fixture
def visit(browser, path):
    """Opens the page at `path`. Any script error, refusal by its policy or request for another file fails the test."""
    contexts, faults = [], []

    def opened(fragment="", **options):
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: faults.append(message.text))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto(path.as_uri() + fragment)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def mixed(path):
    write_report(path, make.mixed(), make.run())


def listed(page):
    return [
        text.removeprefix("t.py::")
        for text in page.locator("#tests > tbody:not([hidden]) > tr:first-child .toggle").all_text_contents()
    ]


@pytest.mark.usefixtures("mixed")
@pytest.mark.parametrize("scripts", [True, False])
def test_the_first_screen_answers_the_five_questions(visit, scripts):
    page = visit(viewport={"width": 1280, "height": 720}, java_script_enabled=scripts)
    for answer in ("Failed: 1 of 6", "gemm_kernel is 25.0% slower", "interval +23.0% to +27.0%", "VGPRs rose"):
        assert 0 < page.get_by_text(answer).first.bounding_box()["y"] < 690
    assert len(listed(page)) == 6


@pytest.mark.usefixtures("mixed")
def test_the_chart_puts_each_change_on_its_side_of_the_threshold(visit):
    page = visit()
    edge = "e => e.getBoundingClientRect().right - parseFloat(getComputedStyle(e, '::before').right)"

    def beyond(name):
        chart = page.locator(f"#{anchor('t.py::' + name)} .interval")
        chart.scroll_into_view_if_needed()
        line = chart.locator("i").bounding_box()
        return [end > chart.evaluate(edge) for end in (line["x"], line["x"] + line["width"])]

    assert (beyond("slow"), beyond("same"), beyond("fast")) == ([True, True], [False, False], [False, False])


@pytest.mark.usefixtures("mixed")
def test_a_link_opens_its_test_with_every_process_and_what_changed(visit):
    page = visit("#" + anchor("t.py::slow"))
    expect(page.locator("svg .before .process")).to_have_count(5)
    expect(page.locator("svg .after .process")).to_have_count(5)
    for row in ("P99 103.0 us 128.8 us", "VGPRs 4 16", "SQ_WAVES 4,096 2,048 -50.0%", "ROCm 6.4.1 7.0.0"):
        expect(page.get_by_role("row", name=row, exact=True)).to_be_visible()
    expect(page.get_by_text(make.COMMANDS["accept"])).to_be_visible()


@pytest.mark.usefixtures("mixed")
def test_sorting_filtering_and_opening_need_only_the_keyboard(visit):
    page = visit()
    page.get_by_role("button", name="Change", exact=True).press("Enter")
    assert listed(page)[:4] == ["slow", "noisy", "same", "fast"]
    page.keyboard.press("Enter")
    assert listed(page)[:4] == ["fast", "same", "noisy", "slow"]

    page.locator(".toggle").first.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(f"#{anchor('t.py::same')} figure")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.locator("figure")).to_have_count(0)

    page.keyboard.press("/")
    page.keyboard.type("BIAS_")
    expect(page.locator("#shown")).to_have_text("1 of 6 rows match.")
    assert listed(page) == ["slow"]
    page.locator("#filter").fill("")
    for tone in ("new", "improved"):
        page.locator(f".chip.{tone}").press("Space")
    expect(page.locator("#shown")).to_have_text("2 of 6 rows match.")


@pytest.mark.usefixtures("mixed")
def test_the_theme_follows_the_system_until_it_is_switched(visit):
    page = visit(color_scheme="dark")
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.locator("#theme").click()
    expect(page.locator("body")).to_have_css("background-color", "rgb(245, 246, 248)")


def test_a_row_deep_in_a_large_suite_opens_its_own_kernels(visit, path):
    results = [make.result(f"t[{n:02}]", Verdict.UNCHANGED, kernel=f"kernel_of_{n}") for n in range(60)]
    write_report(path, make.comparison(*results), make.run())
    expect(visit("#" + anchor("t[57]")).locator(".inner .toggle")).to_have_text(["total GPU time", "kernel_of_57"])


@pytest.mark.parametrize("alone", [False, True])
def test_odd_names_are_shown_as_text_and_fit_a_phone(visit, path, alone):
    run = make.run({name: make.entry({name + "x" * 300: 1000}) for name in make.ODD_NAMES})
    write_report(path, None if alone else make.odd(), run)
    page = visit(viewport={"width": 390, "height": 800})
    page.evaluate("document.querySelectorAll('.toggle').forEach(toggle => toggle.click())")
    expect(page.locator("figure")).to_have_count(len(make.ODD_NAMES))
    assert make.ODD_NAMES[0] in listed(page)
    assert page.locator("img").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_the_timeline_is_drawn_and_can_be_walked_by_keyboard(visit, path):
    make.write_trace(path.with_name("kernel_trace.csv"), ["Cijk_gemm", "softmax"] * 50)
    assert main(["report", str(path.with_name("kernel_trace.csv")), "-o", str(path)]) == 0
    page = visit()
    canvas = page.locator("canvas[style]")
    whole = canvas.screenshot()
    canvas.press("+")
    canvas.blur()
    assert canvas.screenshot() != whole
    canvas.press("n")
    canvas.press("n")
    expect(page.locator("#pointed")).to_have_text("GPU 1: softmax (reductions), 10.00 us, at 20.00 us")


def test_a_history_is_plotted_with_its_mark(visit, path):
    entries = [make.entry({"k": 12_000 if n >= 5 else 10_000}, seed=n) for n in range(8)]
    runs = [make.run({make.ODD_NAMES[0]: entry}, commit=f"{n}" * 40) for n, entry in enumerate(entries)]
    path.write_text(history.render(build_history(runs, 0.03)), encoding="utf-8")
    page = visit()
    expect(page.locator("figure circle.wash")).to_have_count(8 * 3)
    marked = page.locator("figure line.guide").get_attribute("x1")
    assert marked == page.locator("figure circle.fill").nth(5).get_attribute("cx")
    expect(page.locator(".spark")).to_have_count(3)
