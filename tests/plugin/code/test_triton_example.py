"""examples/resources and the commands of docs/resources.md, with the real Triton."""

import json
import re
import shlex
import shutil
from importlib.util import find_spec
from pathlib import Path

import pytest

from pytest_rocprof.readers.code import read_paths

ROOT = Path(__file__).parents[3]


@pytest.mark.skipif(not find_spec("triton"), reason="needs Triton")
def test_a_larger_tile_spills_and_fails(project):
    shutil.copytree(ROOT / "examples/resources", project.folder, dirs_exist_ok=True)
    cache, baseline = project.folder / "build", project.folder / "gpu-baselines/resources.json"
    variables = {"TRITON_CACHE_DIR": cache, "PYTEST_ADDOPTS": "-k gfx942"}
    committed = json.loads(baseline.read_text())["kernels"]
    page = (ROOT / "docs/resources.md").read_text()
    lines = "".join(re.findall(r"^```shell\n(.*?)^```", page, re.MULTILINE | re.DOTALL)).splitlines()
    for program, *arguments in sorted(map(shlex.split, lines), key=lambda words: words[0]):
        (project.pytest if program == "pytest" else project.cli)(*arguments, **variables).expect(0)
    recorded = json.loads(baseline.read_text())["kernels"]
    assert [row["test"] for row in recorded] == [row["test"] for row in committed]

    # The cache gives what the compiled kernel gave, and that is what Triton says of it.
    (kernel,) = read_paths([cache])
    (assembly,) = cache.glob("*/matmul.amdgcn")
    assert (
        kernel.lds_bytes == recorded[0]["lds_bytes"] == json.loads(assembly.with_suffix(".json").read_text())["shared"]
    )
    assert kernel.lds_bytes > 0
    assert f"; Occupancy: {kernel.waves_per_simd}\n" in assembly.read_text()
    assert kernel.compiler.startswith("Triton 3.")

    source = project.folder / "matmul.py"
    source.write_text(source.read_text().replace("TILE = 128", "TILE = 256"))
    project.gate(**variables).expect(1, "VGPR spills rose from 0 to", "to 1 waves per SIMD, limited by VGPRs")
    project.cli("resources", "build", "--baseline=gpu-baselines/library.json").expect(1, "holds an earlier build")
