import json
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pytest_rocprof.backends.protocol import Request
from pytest_rocprof.backends.torch.capture import TorchCapture
from pytest_rocprof.backends.torch.events import count_lost
from pytest_rocprof.devices import cpu_device
from pytest_rocprof.errors import MeasureError
from pytest_rocprof.model.device import Device
from pytest_rocprof.model.trace import Window
from pytest_rocprof.readers import read_traces
from tests.backends.measure import record


@pytest.fixture
def torch():
    module = pytest.importorskip("torch")
    if module.cuda.is_available():
        pytest.skip("operators are recorded only where PyTorch has no GPU")
    return module


@pytest.fixture
def capture(tmp_path):
    return TorchCapture(Request(tmp_path))


def test_only_top_level_operators_count(torch, capture):
    weight = torch.ones(8, 8, requires_grad=True)

    def body():
        with torch.profiler.record_function("the user's range"):
            loss = torch.nn.functional.linear(weight, weight).sum()
        torch.autograd.grad(loss, weight)

    recorded = record(capture, body)
    assert {"aten::linear": 5, "aten::sum": 5, "MmBackward0": 5}.items() <= recorded.launches.items()
    assert not {"aten::mm", "the user's range"} & recorded.launches.keys()
    [trace] = recorded.traces
    assert np.all(trace.dispatches.start_ns[1:] >= trace.dispatches.end_ns[:-1])
    assert (trace.devices, trace.versions["torch"]) == ({0: cpu_device()}, torch.__version__)


def test_every_operator_falls_in_its_own_round(torch, capture):
    one = torch.ones(1)
    [part] = record(capture, lambda: one + one, rounds=2000).parts
    assert part.dispatches.round.tolist() == list(range(2000))


def test_cold_cache_adds_no_operator(torch, capture):
    one = torch.ones(1)
    assert record(capture, lambda: one + one, rounds=1, cold=True).launches == {"aten::add": 1}


@pytest.mark.parametrize("swallowed", [False, True])
def test_a_test_that_profiles_itself_fails_alone(torch, capture, swallowed):
    def body():
        try:
            with torch.autograd.profiler.profile():
                torch.ones(1)
        except MeasureError:
            if not swallowed:
                raise

    with pytest.raises(MeasureError, match=r"the test runs torch\.profiler itself"):
        record(capture, body)
    assert record(capture, lambda: torch.ones(1)).launches == {"aten::ones": 5}
    body()


def test_a_profiler_that_is_already_running_is_an_error(torch, capture):
    with torch.autograd.profiler.profile(), pytest.raises(MeasureError, match="already running"):
        capture.start()


def test_a_round_on_another_thread_is_an_error(torch, capture):
    capture.start()
    with ThreadPoolExecutor(1) as pool:
        window = Window(*pool.submit(lambda: (capture.now_ns(), capture.now_ns())).result())
    with pytest.raises(MeasureError, match="did not record every round"):
        capture.stop({"step": [window]})


@pytest.fixture
def gpu(torch, monkeypatch):
    """The real profiler and its real file, in which ranges named `call NAME` become calls on a pretended MI300X."""
    settings = SimpleNamespace(skew_us=0, lose=lambda event: False)
    real = torch.autograd.profiler.profile

    def save(results, path):
        results.save(path)
        document = json.loads(Path(path).read_text())
        calls = [event for event in document["traceEvents"] if event["name"].startswith("call ")]
        for number, call in enumerate(calls, 1):
            call.update(name=call["name"][5:], cat="cuda_runtime", args={"correlation": number})
            if call["name"] == "hipLaunchKernel":
                kernel = {"name": "_Z4gemmv", "cat": "kernel", "ts": call["ts"] + settings.skew_us, "dur": 2.5}
                document["traceEvents"].append(call | kernel | {"args": {"correlation": number, "device": 0}})
        document["traceEvents"] = [event for event in document["traceEvents"] if not settings.lose(event)]
        Path(path).write_text(json.dumps(document))

    class Profile(real):
        def __init__(self, use_device, **options):
            super().__init__(**options)

        def __exit__(self, *error):
            settings.call("hipDeviceSynchronize")
            super().__exit__(*error)
            self.kineto_results = SimpleNamespace(save=partial(save, self.kineto_results))

    def call(name="hipLaunchKernel"):
        with torch.profiler.record_function(f"call {name}"):
            pass

    settings.call = call
    properties = SimpleNamespace(name="MI300X", gcnArchName="gfx942:sramecc+:xnack-", multi_processor_count=304)
    monkeypatch.setattr(torch.autograd.profiler, "profile", Profile)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: properties)
    monkeypatch.setattr(torch.version, "hip", "6.4.4")
    return settings


@pytest.mark.parametrize("skew_us", [0, -5000, 5000])
def test_kernels_stay_in_the_round_that_launched_them(gpu, capture, tmp_path, skew_us):
    gpu.skew_us = skew_us
    recorded = record(capture, gpu.call)
    [trace], [part] = recorded.traces, recorded.parts
    assert (recorded.launches, recorded.durations) == ({"gemm()": 5}, {2500})
    assert part.dispatches.round.tolist() == [0, 1, 2, 3, 4]
    assert (trace.devices, trace.dropped) == ({0: Device("MI300X", "gfx942", 304)}, 0)
    assert (len(trace.ranges), len(trace.calls), list(tmp_path.iterdir())) == (0, 0, [])


@pytest.mark.parametrize(
    "lose",
    [
        lambda event: event.get("cat") == "kernel" and event["args"]["correlation"] == 3,
        lambda event: event.get("args", {}).get("correlation", 0) > 3,
    ],
    ids=["one kernel", "everything after a full buffer"],
)
def test_lost_records_are_noticed(gpu, capture, lose):
    gpu.lose = lose
    assert record(capture, gpu.call).traces[0].dropped == 1


def test_real_traces_show_no_loss(corpus):
    traces = [trace for path in sorted(corpus.glob("kineto/**/*.json.gz")) for trace in read_traces(path)]
    assert traces
    for trace in traces:
        everything = Window(int(trace.calls.start_ns.min()), int(trace.calls.start_ns.max()))
        assert count_lost(trace, [everything]) == 0, trace.source
