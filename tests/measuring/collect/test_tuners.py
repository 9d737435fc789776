"""Libraries that tune themselves with `do_bench`, inside a marked test."""

import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from tests.project import kernel_names


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton: pip install --no-deps triton")
def test_the_work_after_tuning_is_measured_or_said_not_to_be(project):
    shutil.copy(Path(__file__).parents[2] / "adopting/triton_gpu.py", project.folder)
    project.tests("""
        import functools, triton_gpu
        from triton.testing import do_bench
        @functools.cache
        def _tune_tile(): return do_bench(lambda: kernel("candidate"))
        @functools.cache
        def choose(): return do_bench(lambda: kernel("candidate"))
        def test_named(gpu_profile): _tune_tile(), kernel("main")
        def test_unnamed(gpu_profile): choose(), kernel("main")
    """)
    done, entries = project.measure()
    assert {key: kernel_names(entry) for key, entry in entries.items()} == {
        "test_named": ["main"],
        "test_unnamed::kernel": ["candidate"],
    }
    done.expect(0, "not the kernels that it launches after them, such as main")
