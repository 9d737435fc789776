"""Sorts kernels into kinds of work by their names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...model.names import is_collective, matches

OTHER, COLLECTIVES = "other", "collectives"
#: The first match wins, because attention and convolution kernels often mention a GEMM, and a GEMM its reduction.
_BUILT_IN = {
    name: re.compile("|".join(patterns.split()))
    for name, patterns in {
        # NCCL and RCCL, MSCCL++, NVSHMEM and rocSHMEM, the custom all-reduces of vLLM and AITER, DeepEP and MORI.
        COLLECTIVES: r"""all_?reduce all_?gather reduce_?scatter all_?(?:to|2)_?all cross_device_reduce quick_?reduce
            \b(?:nccl|rccl|msccl) (?:nv|roc_?)shmem deep_ep:: \bep(?:dispatch|combine) symm_mem multimem_""",
        # FlashAttention, Composable Kernel, AITER, AOTriton, cuDNN, FlashInfer, TensorRT-LLM, xFormers and SGLang.
        "attention": r"""attention attn fmha flash_?(?!infer) sdpa (?<![a-z])m[hl]a(?![a-z])
            (?<![a-z])pa_(?:fwd|dec|[ab]f?\d) (?<![a-z])bwd_(?:kernel_(?:dk_dv|dq|fuse)|preprocess)
            (?:prefill|decode)with(?:paged|ragged)?kvcache flashinfer::\w*mergestates
            _fwd_(?:grouped_)?kernel_stage\d""",
        # cuDNN, MIOpen, Composable Kernel, CUTLASS and PyTorch's own, with the layout changes that serve them.
        "convolution": r"""conv(?!er|ex) winograd [dw]grad(?!ient) fprop scudnn \dcudnn implicit_?gemm
            igemm_(?:fwd|bwd|wrw) (?:im|vol)\dd?2?col col2(?:im|vol) miopensp3asm miopengcnasm (?:nchwtonhwc|nhwctonchw)
            nhwcaddpadding ^batched_transpose_\d+x\d+ fft[12]d_[rc]2[rc] cudnn.*computeb?offsets""",
        "GEMM": r"""cijk_ gemm gemv mat(?:rix)?_?mul mul_mat nvjet wvspli?tk splitkreduce triton_tem_ marlin
            (?<![a-z])b?mm_kernel fused_moe_kernel (?<![a-z])fmoe_""",
        "elementwise": r"""elementwise pointwise triton_poi_ act_and_mul fused_dropout multi_tensor_apply subtensorop
            (?<![a-z])op\d?d?tensor miopenactive""",
        "reductions": r"""reduce reduction softmax norm(?!al_) triton_(?:red|per)_ argmax argmin
            (?<![a-z])bn_(?:fw|bw) (?:max|avg|average)_?pool pooling rowwisemoments gammabeta""",
        "memory": r"__amd_rocclr_(?:copy|fill) catarraybatchedcopy",
    }.items()
}


def group_of(name: str, own: Mapping[str, Sequence[str]]) -> str:
    """`own` maps the user's groups to their globs, and comes first."""
    for group, patterns in own.items():
        if any(matches(name, pattern) for pattern in patterns):
            return group
    if is_collective(name):
        return COLLECTIVES
    lower = name.lower()
    # The function's own name says more than the types in its template arguments.
    function = re.split(r"[<(]", lower.replace("(anonymous namespace)", ""), maxsplit=1)[0]
    for text in (function, lower):
        for group, pattern in _BUILT_IN.items():
            if pattern.search(text):
                return group
    return OTHER
