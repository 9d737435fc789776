"""Sorts kernels into kinds of work by their names."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from ...model.names import is_collective, matches

OTHER = "other"
#: The first that matches holds: attention kernels often mention a GEMM, and a GEMM its reduction.
_BUILT_IN = {
    name: re.compile(pattern)
    for name, pattern in {
        "collectives": r"all_?reduce|all_?gather|reduce_?scatter|all_?to_?all|cross_device_reduce",
        "attention": r"attention|attn|fmha|flash|(?<![a-z])ml?h?a_(?:fwd|bwd|a\d|dec|pre)|sdpa",
        "convolution": r"conv(?!er)|winograd|igemm_(?:fwd|bwd|wrw)|im2d?2?col|col2im",
        "GEMM": r"cijk_|gemm|gemv|mat(?:rix)?_?mul|mul_mat|nvjet|wvsplitk|triton_tem_|(?<![a-z])b?mm_kernel",
        "elementwise": r"elementwise|pointwise|triton_poi_",
        "reductions": r"reduce|reduction|softmax|norm(?!al_)|triton_(?:red|per)_|argmax|argmin",
        "memory": r"__amd_rocclr_(?:copy|fill)",
    }.items()
}


def group_of(name: str, own: Mapping[str, Sequence[str]]) -> str:
    """`own` maps the user's groups to their globs, and comes first."""
    for group, patterns in own.items():
        if any(matches(name, pattern) for pattern in patterns):
            return group
    if is_collective(name):
        return "collectives"
    lower = name.lower()
    # The function's own name says more than the types in its template arguments.
    function = re.split(r"[<(]", lower.replace("(anonymous namespace)", ""), maxsplit=1)[0]
    for text in (function, lower):
        for group, pattern in _BUILT_IN.items():
            if pattern.search(text):
                return group
    return OTHER
