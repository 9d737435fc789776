import sys
from types import SimpleNamespace

from pytest_rocprof.devices import peak_memory_bytes, reset_peak_memory


def test_torch_is_never_imported_for_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    reset_peak_memory()
    assert (peak_memory_bytes(), "torch" in sys.modules) == (None, False)


def test_the_peak_is_that_of_the_fullest_gpu_in_use(monkeypatch):
    peaks = {0: 300, 2: 500}
    cuda = SimpleNamespace(
        is_initialized=lambda: True,
        device_count=lambda: 3,
        max_memory_reserved=lambda index: index in peaks,
        max_memory_allocated=peaks.__getitem__,
        reset_peak_memory_stats=lambda index: peaks.update({index: 10}),
    )
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(cuda=cuda))
    assert peak_memory_bytes() == 500
    reset_peak_memory()
    assert peaks == {0: 10, 2: 10}
