import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rocprof.text import from_cell, to_cell, to_text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_every_unicode_encoding_gives_the_same_text(encoding):
    assert to_text("pmc: größe".encode(encoding)) == "pmc: größe"


def test_a_bad_byte_is_replaced_unless_the_caller_is_strict():
    assert to_text(b"caf\xe9") == "caf\ufffd"
    with pytest.raises(UnicodeDecodeError):
        to_text(b"caf\xe9", "strict")


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["=", "'", " ", "-", "\\", "n", "x1b", "x5c", "\x1b", "\n", "\u200b", "é"])).map("".join)
)
def test_a_cell_is_never_a_formula_and_reads_back(text):
    cell = to_cell(text)
    assert cell.isprintable()
    assert not cell.lstrip().startswith(("=", "+", "-", "@"))
    assert from_cell(cell) == text
