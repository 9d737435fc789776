import enum
import functools
import sys
from dataclasses import dataclass

import numpy as np
import pytest

from pytest_rocprof.measuring.inside.triton.intercept import Call
from pytest_rocprof.measuring.inside.triton.names import label_of, name_of


class Names(list):
    """Stands for do_bench, and keeps the name that each call gets."""

    def __call__(self, function, **more):
        frames, frame = [], sys._getframe(1)
        while frame.f_code.co_filename == __file__:
            frames.insert(0, frame)
            frame = frame.f_back
        self.append(name_of(function, Call(None, (), {}, frames, **more), self))


@pytest.fixture
def bench():
    return Names()


def gemm(*args):
    pass


class Layer:
    def __call__(self):
        pass

    def forward(self):
        pass


def test_a_callable_is_named_for_what_it_calls():
    layer, chosen = Layer(), gemm

    def worker(*args):
        return chosen(*args)

    def full():
        gemm()
        layer()

    labels = {
        "gemm": [gemm, functools.partial(gemm, 1), lambda: gemm(np.ones(3)), lambda: chosen(), worker],
        "np.linalg.norm": [lambda: np.linalg.norm([1])],
        "layer.forward": [lambda: layer.forward()],
        "forward": [layer.forward],
        "Layer": [layer, lambda: layer()],
        "full": [full],
        "lambda": [lambda: None],
    }
    assert {label: [label_of(f) for f in functions] for label, functions in labels.items()} == {
        label: [label] * len(functions) for label, functions in labels.items()
    }


def test_a_name_survives_an_inserted_size_an_inserted_call_and_a_new_block_size():
    def suite(sizes, block, with_norm):
        bench = Names()
        for _index, n in enumerate(sizes):
            if with_norm:
                bench(lambda: np.linalg.norm(n))  # noqa: B023
            bench(lambda: gemm(n, block))  # noqa: B023
        return bench

    assert suite([64, 256], 16, False) == ["gemm(n=64)", "gemm(n=256)"]
    assert set(suite([64, 128, 256], 32, True)) > set(suite([64, 256], 16, False))


def test_the_loops_of_every_caller_count_but_no_finished_loop_and_no_position(bench):
    def harness(sizes):
        for position, (m, n) in enumerate(sizes):
            bench(functools.partial(gemm, position, m, n))

    for earlier in (1, 2):
        gemm(earlier)
    for provider in ("ours",):
        gemm(provider)
        harness([(1, 2)])
    [bench(gemm) for k in (3,) for _ in range(2)]
    assert bench == ["gemm(provider=ours, m=1, n=2)", "gemm(k=3)", "gemm(k=3) #2"]


def test_in_a_while_loop_the_inputs_shapes_tell_the_calls_apart(bench):
    def latency(op, *args):
        bench(lambda: op(*args))

    inputs = iter([(np.ones((2, 3), "f2"), np.ones((2, 3), "f2"), np.random.random()), (np.ones(5, "f4"),)])
    while args := next(inputs, None):
        latency(gemm, *args)
    assert bench == ["gemm(float16[2x3])", "gemm(float32[5])"]


def test_values_are_written_the_same_in_every_process(bench):
    Mode = enum.Enum("Mode", "FAST")

    @dataclass
    class Shape:
        rows: int
        source: object

    for v in (None, 0.5, "a\nb", Mode.FAST, {"b": 1, "a": [2]}, {"y", "x"}, Shape(8, object()), gemm, np.dtype("f2")):  # noqa: B007
        bench(gemm)
    expected = ["None", "0.5", "a b", "FAST", "{a=(2), b=1}", "(x, y)", "{rows=8, source=object}", "gemm", "float16"]
    assert bench == [f"gemm(v={text})" for text in expected]


def test_long_and_circular_values_give_short_distinct_names(bench):
    circular = []
    circular.append(circular)
    for v in ([*range(500), 1], [*range(500), 2], circular):  # noqa: B007
        bench(gemm)
    assert not any("#" in name or len(name) > 80 for name in bench)


def test_perf_report_gives_the_title_and_adds_its_arguments(bench):
    for n in (8,):
        bench(gemm, title="plot", point={"m": 1, "provider": "ours", "n": n})
    assert bench == ["plot(n=8, m=1, provider=ours)"]


def test_an_index_into_a_list_is_a_position_so_the_shapes_name_the_calls(bench):
    inputs = [np.ones(2, "f4"), np.ones(5, "f4")]
    for i in range(len(inputs)):
        bench(functools.partial(gemm, inputs[i]))
    assert bench == ["gemm(float32[2])", "gemm(float32[5])"]
