"""A pytest benchmark that times with `do_bench`, as FlagGems' do. Only the marker is new.

pytest examples/adopting/test_do_bench.py --rocprof-baseline
"""

import pytest

kernels = pytest.importorskip("kernels", exc_type=ImportError)
testing = pytest.importorskip("triton.testing")


@pytest.mark.gpu_profile
def test_softmax():
    for count in (256, 1024):
        x = kernels.rows(count)
        ms = testing.do_bench(lambda: kernels.softmax(x), grad_to_none=[x], return_mode="median")  # noqa: B023
        print(f"{count} rows: {ms:.3f} ms")
