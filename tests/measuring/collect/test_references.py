import pytest

from pytest_rocprof.errors import UsageError
from pytest_rocprof.measuring.collect.references import pair_references


@pytest.mark.parametrize(
    ("part", "subject", "reference"),
    [
        ("provider=torch", "plot::n=1, provider=torch-compile", "plot::n=1, provider=torch"),
        ("provider=torch", "gemm::provider=ours, n=1 #2", "torch.mm::provider=torch, n=1 #2"),
        ("run_torch", "run_ck::m=32", "run_torch::m=32"),
        ("BM_blas", "BM_gemm<float>/1024/manual_time", "BM_blas/1024/manual_time"),
        ("torch_ms", "ours_ms[M=1,N=2]", "torch_ms[M=1,N=2]"),
    ],
)
def test_a_reference_differs_from_its_subject_in_one_whole_part(part, subject, reference):
    alone = "other::size=9"
    assert pair_references([subject, reference, alone], part) == {subject: reference, alone: ""}


def test_among_several_callables_a_reference_must_have_the_subjects():
    ids = ["fwd::p=ours", "fwd::p=torch", "bwd::p=ours", "bwd::p=torch", "full::p=ours"]
    expected = {"fwd::p=ours": "fwd::p=torch", "bwd::p=ours": "bwd::p=torch", "full::p=ours": ""}
    assert pair_references(ids, "p=torch") == expected


@pytest.mark.parametrize(("part", "problem"), [("torch", "no id has that part"), ("p=torch", "no other id differs")])
def test_a_part_that_pairs_nothing_is_refused(part, problem):
    with pytest.raises(UsageError, match=problem):
        pair_references(["f::p=torch, n=1", "f::p=ours, n=2"], part)
