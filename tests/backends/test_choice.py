import os
import subprocess
import sys

import pytest

from pytest_rocprof import backends
from pytest_rocprof.backends import choose_backend
from pytest_rocprof.backends.host import HostBackend
from pytest_rocprof.backends.torch.backend import TorchBackend
from pytest_rocprof.errors import MeasureError, UsageError
from pytest_rocprof.model.device import Device
from tests.standin import install


@pytest.fixture
def no_gpu(tmp_path):
    return {"PYTEST_ROCPROF_SYSFS": str(tmp_path), "CUDA_VISIBLE_DEVICES": "", "OCL_ICD_VENDORS": str(tmp_path)}


def test_auto_says_why_each_backend_failed_and_never_takes_the_cpu(no_gpu):
    with pytest.raises(MeasureError) as error:
        choose_backend("auto", no_gpu)
    names = [line.split(":")[0].strip() for line in str(error.value).splitlines() if line.startswith("  ")]
    assert names == ["rocprofv3", "cupti", "torch", "opencl"]


def test_auto_takes_rocprofv3_only_with_a_visible_amd_gpu(tmp_path, monkeypatch, no_gpu):
    standin = install(tmp_path, monkeypatch)
    environment = no_gpu | {"PYTEST_ROCPROF_SYSFS": str(standin.sysfs), "ROCM_PATH": str(standin.folder)}
    assert choose_backend("auto", environment).name == "rocprofv3"
    with pytest.raises(MeasureError, match="every AMD GPU is hidden by ROCR_VISIBLE_DEVICES="):
        choose_backend("auto", environment | {"ROCR_VISIBLE_DEVICES": ""})


@pytest.mark.parametrize(
    ("version", "reason"),
    [
        ("cuda: Optional[str] = None\nhip: Optional[str] = '6.4.43'", None),
        ("cuda = '12.8'\nhip = None", "this PyTorch is built for CUDA, but no NVIDIA GPU is visible."),
        ("cuda: Optional[str] = None\nhip: Optional[str] = None", "this PyTorch is built for the CPU only."),
    ],
)
def test_torch_s_build_is_read_without_importing_it(tmp_path, monkeypatch, version, reason):
    install(tmp_path, monkeypatch)
    (tmp_path / "torch").mkdir()
    (tmp_path / "torch/__init__.py").write_text("raise SystemExit")
    (tmp_path / "torch/version.py").write_text(version)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "torch", raising=False)
    assert TorchBackend().unavailable(os.environ, need_gpu=True) == reason


def test_a_named_backend_is_checked_unless_told_not_to(no_gpu):
    assert choose_backend("cupti", no_gpu, check=False).name == "cupti"
    with pytest.raises(MeasureError, match="the cupti backend cannot measure here: no NVIDIA GPU"):
        choose_backend("cupti", no_gpu)


def test_a_misspelt_name_suggests_the_right_one():
    with pytest.raises(UsageError, match="Did you mean rocprofv3"):
        choose_backend("rocprof", {})


@pytest.mark.parametrize("name", ["cupti", "torch", "opencl"])
def test_counters_need_rocprofv3(name):
    with pytest.raises(UsageError, match=f"the {name} backend has no hardware counters"):
        choose_backend(name, {}, check=False).plan_counters(["SQ_WAVES"], Device())


def test_a_third_party_s_backend_comes_first(tmp_path, monkeypatch):
    (tmp_path / "theirs-1.dist-info").mkdir()
    (tmp_path / "theirs-1.dist-info/entry_points.txt").write_text("[pytest_rocprof]\ntheirs = their_backend\n")
    (tmp_path / "their_backend.py").write_text(
        "import types, pytest_rocprof.hookspecs as h\n"
        "@h.hookimpl\n"
        "def rocprof_backends():\n"
        "    return [types.SimpleNamespace(name='theirs', automatic=True, unavailable=lambda e, need_gpu: None)]\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(backends, "hooks", backends.hooks.__wrapped__)
    assert choose_backend("auto", {}).name == "theirs"
    assert isinstance(choose_backend("host", {}), HostBackend)


def test_choosing_imports_no_framework(no_gpu):
    code = (
        "import sys, pytest_rocprof.backends as b\n"
        f"for backend in b.all_backends().values(): backend.unavailable({no_gpu!r}, need_gpu=True)\n"
        "print(sorted({'torch', 'pyopencl', 'scipy', 'pyarrow'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
