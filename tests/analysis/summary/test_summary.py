import numpy as np
import pytest

from pytest_rocprof.analysis.summary.groups import group_of
from pytest_rocprof.analysis.summary.overview import summarise
from pytest_rocprof.analysis.summary.passes import with_counters
from pytest_rocprof.model.kernel import Kernel
from pytest_rocprof.model.trace import Dispatches, Total, Trace, Window


def trace_of(launches, **counters):
    """`launches` holds (name, start, end) and perhaps a device. Each has a shape of its own."""
    names, starts, ends, *devices = zip(*launches, strict=True)
    table = Dispatches(
        kernels=[Kernel(name, (n + 1, 1, 1)) for n, name in enumerate(names)],
        kernel=np.arange(len(names)),
        start_ns=np.array(starts),
        end_ns=np.array(ends),
        device=np.array(devices[0]) if devices else None,
        counters={name: np.array(values, float) for name, values in counters.items()},
    )
    return Trace(table, serialised=bool(counters))


@pytest.mark.parametrize("seed", range(5))
def test_against_numpy_and_a_count_of_every_nanosecond(seed):
    random = np.random.default_rng(seed)
    starts, lengths = random.integers(1, 3000, 200), random.integers(0, 40, 200)
    names, devices = random.choice(["gemm", "softmax", "x"], 200), random.integers(2, size=200)
    summary = summarise(
        [trace_of(list(zip(names.tolist(), starts, starts + lengths, devices, strict=True)))], speedup=4
    )

    for row in summary.kernels:
        ns, got = lengths[names == row.name], row.durations
        assert (got.calls, got.total_ns, got.max_ns) == (len(ns), ns.sum(), ns.max())
        assert [got.p50_ns, got.p95_ns, got.p99_ns] == pytest.approx(np.quantile(ns, [0.5, 0.95, 0.99]))
        assert row.share == pytest.approx(ns.sum() / lengths.sum())
    time = np.arange(3100)[:, None]
    running, alone_ns = (starts <= time) & (time < starts + lengths), 0
    for gpu in summary.gpus:
        own = devices == gpu.device
        depth = running[:, own].sum(axis=1)
        assert (gpu.busy_ns, gpu.overlap_ns) == ((depth >= 1).sum(), (depth >= 2).sum())
        assert gpu.span_ns == (starts + lengths)[own].max() - starts[own].min()
        assert all(not depth[gap.start_ns : gap.start_ns + gap.length_ns].any() for gap in gpu.gaps)
        alone_ns += ((depth > 0) & (running[:, own & (names != "gemm")].sum(axis=1) == 0)).sum()
    [gemm] = [group for group in summary.groups if group.name == "GEMM"]
    assert gemm.gain == pytest.approx(alone_ns * 0.75 / sum(gpu.span_ns for gpu in summary.gpus))


def test_a_gap_follows_the_kernel_that_ended_last():
    [gpu] = summarise([trace_of([("long", 10, 100), ("short", 20, 30), ("next", 150, 160), ("last", 170, 180)])]).gpus
    gaps = [(gap.offset_ns, gap.length_ns, gap.after, gap.before) for gap in gpu.gaps]
    assert gaps == [(90, 50, "long", "next"), (150, 10, "next", "last")]


def test_communication_is_exposed_while_no_other_kernel_runs():
    launches = [("ncclDevKernel_AllReduce", 10, 50, 0), ("gemm", 40, 90, 0), ("gemm", 10, 20, 1)]
    gpus = summarise([trace_of(launches)]).gpus
    assert [(gpu.communication_ns, gpu.exposed_communication_ns) for gpu in gpus] == [(40, 30), (0, 0)]


def test_time_between_windows_is_not_idle():
    trace = trace_of([("a", 110, 130), ("b", 150, 190), ("a", 1010, 1050)])
    [gpu] = summarise([trace], windows={trace: [Window(100, 200), Window(1000, 1100)]}).gpus
    assert (gpu.span_ns, gpu.busy_share, [gap.length_ns for gap in gpu.gaps]) == (200, 0.5, [20])


def test_passes_count_once_and_times_come_from_the_run_without_counters():
    first = trace_of([("k", 1, 51), ("k", 60, 110)], SQ_WAVES=[4, 8], MemUnitBusy=[90, 80])
    second = trace_of([("k", 1, 71), ("only here", 80, 90)], SQ_WAVES=[100, 1], L2CacheHit=[20, np.nan], X=[np.nan, 3])
    passes = summarise([first, second])
    assert (passes.dispatches, passes.total_ns, passes.serialised) == (2, 100, True)
    assert passes.kernels[0].counters == {"SQ_WAVES": (6, 2), "MemUnitBusy": (85, 2), "L2CacheHit": (20, 1)}
    assert passes.kernels[0].bound == "memory-bound"
    assert (passes.kernels[1].name, passes.kernels[1].durations.total_ns) == ("only here", None)

    timed = summarise([first, second, trace_of([("k", 1, 11), ("k", 20, 30)])])
    assert (timed.dispatches, timed.total_ns, timed.serialised, timed.warnings) == (2, 20, False, ())
    assert timed.kernels[0].counters == passes.kernels[0].counters


def test_counters_go_to_the_same_launch_or_else_as_the_mean():
    timing = trace_of([("a", 30, 40), ("b", 20, 25), ("a", 10, 15)])
    counted = trace_of([("a", 1, 2), ("a", 3, 4), ("b", 5, 6), ("b", 7, 8)], C=[1, 2, 10, 20])
    [joined] = with_counters([counted, timing])
    assert joined.dispatches.counters["C"].tolist() == [2, 15, 1]
    assert (joined.serialised, timing.dispatches.counters) == (False, {})


def test_statistics_have_totals_but_no_percentiles():
    summary = summarise(
        [Trace(totals=[Total("gemm", 2, 60, 40), Total("x", 1, 40)]), Trace(totals=[Total("x", 1, 20)])]
    )
    document = summary.to_dict()
    assert (document["dispatches"], document["total_ns"], document["gpus"]) == (None, 120, [])
    rows = [(row["name"], row["calls"], row["mean_ns"], row["max_ns"], row["p50_ns"]) for row in document["kernels"]]
    assert rows == [("gemm", 2, 30, 40, None), ("x", 2, 30, None, None)]
    assert summary.groups[0].gain == 0.25


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("Cijk_Ailk_Bljk_BBS_BH_MT16x16x64", "GEMM"),
        ("ncclDevKernel_Generic(ncclDevComm*)", "collectives"),
        ("c10d::intra_node_comm::twoShotAllReduceKernel<8u>(int)", "collectives"),
        ("void at::native::vectorized_elementwise_kernel<4, ReduceOp, ConvertGemm>(int)", "elementwise"),
        ("void at::native::(anonymous namespace)::reduce_kernel<512, elementwise>(int)", "reductions"),
        ("void ck_tile::kentry<256, FmhaFwdKernel<BlockGemm> >(int)", "attention"),
        ("igemm_fwd_gtcx3_nhwc_bf16", "convolution"),
        ("void cudnn::detail::dgrad_engine<float, 128>(int)", "convolution"),
        ("void cudnn::cnn::wgrad_alg0_engine<float, 128>(int)", "convolution"),
        ("volta_scudnn_128x64_relu_small_nn_v1", "convolution"),
        ("volta_fp16_s884cudnn_fp16_256x128_ldg8_relu_f2f_exp_small_nhwc_tn_v1", "convolution"),
        ("sm90_xmma_fprop_implicit_gemm_bf16bf16_bf16f32_f32_nhwckrsc_nhwc", "convolution"),
        ("miopenSp3AsmConv_v30_3_1_gfx9_fp32_f2x3_stride1", "convolution"),
        ("void cudnn::ops::nchwToNhwcKernel<__half>(int)", "convolution"),
        ("void cudnn::bn_fw_tr_1C11_kernel_NCHW<float>(int)", "reductions"),
        ("void flash::flash_fwd_splitkv_kernel<Traits>(Params)", "attention"),
        ("aiter::mla_a16w16_qh16_m16x4_n16x1_coex0_mask1", "attention"),
        ("bwd_kernel_dk_dv", "attention"),
        ("void flashinfer::BatchDecodeWithPagedKVCacheKernel<1u>(Params)", "attention"),
        ("void flashinfer::norm::RMSNormKernel<8u, __half>(int)", "reductions"),
        ("void vllm::cross_device_reduce_2stage<__half, 8>(int)", "collectives"),
        ("void deep_ep::intranode::dispatch<8>(int)", "collectives"),
        ("ampere_sgemm_128x64_tn", "GEMM"),
        ("convert_normal_form", "other"),
        ("__amd_rocclr_copyBuffer", "memory"),
        ("my_gemm", "mine"),
    ],
)
def test_groups(name, group):
    assert group_of(name, {"mine": ["x", "my_*"]}) == group
