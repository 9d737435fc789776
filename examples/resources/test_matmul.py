"""Gates a Triton kernel's spills and occupancy. It needs Triton, but no GPU: `pytest --rocprof-baseline`."""

import pytest

triton = pytest.importorskip("triton")

import matmul  # noqa: E402
from triton.backends.compiler import GPUTarget  # noqa: E402
from triton.compiler import ASTSource  # noqa: E402

#: The wave size of each target.
TARGETS = {"gfx942": 64, "gfx950": 64}


@pytest.mark.parametrize("target", TARGETS)
def test_matmul(gpu_code, target):
    constants = {"TILE": matmul.TILE, "DEPTH": 32}
    signature = {"a": "*fp16", "b": "*fp16", "c": "*fp16", "n": "i32", "k": "i32"}
    source = ASTSource(matmul.matmul, signature | dict.fromkeys(constants, "constexpr"), constants)
    options = {"num_warps": matmul.NUM_WARPS}
    gpu_code(triton.compile(source, target=GPUTarget("hip", target, TARGETS[target]), options=options))
