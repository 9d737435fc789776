import re

import pytest

from pytest_rocprof.analysis.comparison.values import Verdict
from pytest_rocprof.reports import markdown
from pytest_rocprof.reports.profile import profile

from . import builders as make


def as_html(text):
    return pytest.importorskip("markdown_it").MarkdownIt("commonmark").enable("table").render(text)


def test_the_worst_comes_first_with_its_reason():
    text = markdown.render(make.mixed())
    assert "Failed: 1 of 6 tests regressed" in text.splitlines()[0]
    places = [text.index(f"t.py::{name}") for name in ("slow", "noisy", "gone", "fresh", "fast", "same")]
    assert places == sorted(places)
    assert "| 100.0 us | 125.0 us | **+25.0%** | +23.0% to +27.0% |" in text
    assert "VGPRs rose from 4 to 16" in text
    assert "Left out" not in text


def test_a_large_suite_fits_a_comment_and_counts_what_it_left_out():
    text = markdown.render(make.many(400))
    assert len(text.encode()) <= markdown.LIMIT_BYTES
    assert text.count("<details") == text.count("</details>")
    closing = text.splitlines()[-1]
    for verdict in ("regressed", "inconclusive", "unchanged"):
        left_out = re.search(rf"(\d+) {verdict} test", closing)
        assert text.count(f" {verdict} | `t.py::") + (int(left_out[1]) if left_out else 0) == 400
    assert text.count(" regressed | `t.py::") > 300


def test_huge_names_still_fit():
    names = [f"{n}" + "\u6d4b`|" * 3000 for n in range(60)]
    results = [make.result(name, Verdict.REGRESSED, 0.2, reasons=(name,)) for name in names]
    text = markdown.render(make.comparison(*results, errors=tuple(names), notes=tuple(names)))
    assert len(text.encode()) <= markdown.LIMIT_BYTES
    assert "Left out to fit" in text


def test_names_stay_inside_code_and_inside_their_cells():
    html = as_html(markdown.render(make.odd()))
    outside = re.sub(r"<code[^>]*>.*?</code>", "", html, flags=re.DOTALL)
    for part in ("img", "@someone", "bold", "link", "forged", "#12"):
        assert part in html
        assert part not in outside
    assert html.count("<strong>+20.0%</strong></td>\n<td") == len(make.ODD_NAMES)


def test_a_run_alone_lists_its_kernels():
    html = as_html(markdown.render_profile(profile(make.run())))
    assert "with no baseline" in html
    assert html.index("<code>big</code>") < html.index("<code>small</code>")
