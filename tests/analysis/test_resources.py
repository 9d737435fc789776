"""Verdicts on compiled kernels."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rocprof.analysis.comparison.values import Verdict
from pytest_rocprof.analysis.resources import judge_kernels
from pytest_rocprof.model.kernel import CompiledKernel

GEMM = CompiledKernel("gemm", "gfx942", 100, 0, 40, 2, 2, 64, 1024, 4, "VGPRs", 256, 64, False, "clang 19")


def gemm(**changes):
    return GEMM._replace(**changes)


def verdicts(before, after):
    return {result.id: result.verdict.value for result in judge_kernels(before, after)}


@pytest.mark.parametrize(
    ("changes", "verdict", "text"),
    [
        ({}, "unchanged", ""),
        ({"compiler": "clang 20", "vgprs": 99}, "unchanged", ""),
        ({"vgprs": 128}, "unchanged", "VGPRs rose from 100 to 128, still at 4 waves per SIMD"),
        ({"vgpr_spills": 1346}, "regressed", "VGPR spills rose from 2 to 1,346"),
        ({"sgpr_spills": 3}, "regressed", "SGPR spills rose from 2 to 3"),
        ({"scratch_bytes": 68}, "regressed", "Scratch rose from 64 to 68 bytes"),
        ({"dynamic_stack": True}, "regressed", "It now needs a stack of unknown size"),
        ({"waves_per_simd": 0}, "regressed", "Occupancy fell from 4 to 0 waves per SIMD: it asks for more LDS"),
        (
            {"waves_per_simd": 3, "vgprs": 129, "vgpr_spills": 0, "compiler": "clang 20"},
            "regressed",
            "Occupancy fell from 4 to 3 waves per SIMD, limited by VGPRs|VGPR spills fell from 2 to 0|"
            "VGPRs rose from 100 to 129|The compiler changed from clang 19 to clang 20",
        ),
        ({"waves_per_simd": 5}, "improved", "Occupancy rose from 4 to 5 waves per SIMD"),
        ({"vgpr_spills": None}, "inconclusive", "VGPR spills: 2 in the baseline, and unknown now"),
        ({"waves_per_simd": None, "vgprs": 101}, "inconclusive", "It needs more resources, and its occupancy"),
    ],
)
def test_each_kind_of_change(changes, verdict, text):
    (result,) = judge_kernels([GEMM], [gemm(**changes)])
    said = "|".join([*result.reasons, *result.causes, *result.notes])
    assert (result.verdict.value, said[: len(text) or None]) == (verdict, text)


def test_spills_are_gated_where_occupancy_is_unknown():
    old = gemm(waves_per_simd=None)
    assert verdicts([old], [old._replace(vgpr_spills=3)]) == {"gemm [gfx942]": "regressed"}


def test_each_target_is_judged_alone_and_only_a_new_kernel_that_spills_has_a_warning():
    clean = gemm(name="norm", vgpr_spills=0, sgpr_spills=0, scratch_bytes=0)
    results = judge_kernels([GEMM], [gemm(architecture="gfx942:xnack+", sgpr_spills=0), clean], "test_a")
    assert [(result.id, result.verdict.value, result.reasons) for result in results] == [
        ("test_a::gemm [gfx942]", "missing", ()),
        ("test_a::gemm [gfx942:xnack+]", "new", ("This new kernel has 2 VGPR spills and 64 bytes of scratch",)),
        ("test_a::norm [gfx942]", "new", ()),
    ]


def test_a_kernel_is_followed_through_a_new_parameter_or_a_new_hash_in_its_symbol():
    old = [gemm(name="_Z4gemmPf"), gemm(name="_ZL4normPf.intern.1a2b")]
    new = [gemm(name="_Z4gemmPfi", vgpr_spills=9), gemm(name="_ZL4normPf.intern.3c4d")]
    assert verdicts(old, new) == {"gemm [gfx942]": "regressed", "norm [gfx942]": "unchanged"}


def test_overloads_are_told_apart_by_their_parameters():
    assert verdicts([gemm(name="_Z4gemmPf")], [gemm(name="_Z4gemmPd", vgpr_spills=9), gemm(name="_Z4gemmPf")]) == {
        "gemm(double*) [gfx942]": "new",
        "gemm(float*) [gfx942]": "unchanged",
    }


SMALL, LARGE = gemm(vgprs=60, waves_per_simd=8), gemm(vgprs=250, waves_per_simd=2)


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ([LARGE._replace(vgprs=240), SMALL._replace(vgprs=64)], ["unchanged", "unchanged"]),
        ([GEMM, LARGE], ["regressed", "unchanged"]),  # The large variant does not hide the small one's loss.
        ([SMALL, GEMM, LARGE], ["unchanged", "new", "unchanged"]),
        ([SMALL, LARGE, LARGE._replace(vgpr_spills=50)], ["unchanged", "unchanged", "regressed"]),
        ([LARGE], ["unchanged", "missing"]),
    ],
)
def test_an_autotuners_variants_are_paired(after, expected):
    assert list(verdicts([SMALL, LARGE], after).values()) == expected


_VARIANTS = st.lists(
    st.builds(gemm, vgprs=st.integers(1, 512), vgpr_spills=st.integers(0, 3), waves_per_simd=st.integers(1, 8)),
    min_size=1,
    max_size=6,
    unique=True,
)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(_VARIANTS, st.randoms())
def test_variants_pass_in_any_order_and_fail_when_any_one_spills_more(before, random):
    after = random.sample(before, len(before))
    assert {result.verdict for result in judge_kernels(before, after)} == {Verdict.UNCHANGED}
    after[0] = after[0]._replace(vgpr_spills=after[0].vgpr_spills + 1)
    assert Verdict.REGRESSED in {result.verdict for result in judge_kernels(before, after)}
