import os
import shutil
import subprocess
import sys

import pytest

from pytest_rocprof import backends
from pytest_rocprof.backends import choose_backend, decide
from pytest_rocprof.backends.host import HostBackend
from pytest_rocprof.backends.protocol import Request
from pytest_rocprof.backends.torch.backend import TorchBackend
from pytest_rocprof.errors import MeasureError, UsageError
from pytest_rocprof.model.device import Device
from tests.standin import install, install_wheel
from tests.standin.sysfs import write_files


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
    assert summary(decide("auto", environment | {"HIP_VISIBLE_DEVICES": "0"})) == ("rocprofv3", "")
    with pytest.raises(MeasureError, match="every AMD GPU is hidden by CUDA_VISIBLE_DEVICES="):
        decide("auto", environment)
    assert decide("rocprofv3", environment).note.startswith("warning: every AMD GPU is hidden")


def summary(choice):
    return choice.backend.name, choice.note


def can_measure(choice, folder):
    """Whether a program that uses PyTorch runs when the backend launches it."""
    program = [sys.executable, "-Sc", "import torch; torch.launch('gemm')"]
    command, environment = choice.backend.launch(program, os.environ, Request(folder))
    return subprocess.run(command, env=environment, capture_output=True).returncode == 0


@pytest.fixture
def standin(tmp_path, monkeypatch):
    return install(tmp_path, monkeypatch)


@pytest.mark.parametrize("library", ["libhsa-runtime64.so", "libhsa-runtime64.so.1", "librocprofiler-sdk.so"])
def test_auto_avoids_rocprofv3_where_pytorch_brings_its_own_runtime(standin, monkeypatch, tmp_path, library):
    install_wheel(standin, monkeypatch, files=[f"torch/lib/{library}"])
    choice = decide("auto", os.environ)
    assert choice.backend.name == "torch"
    assert choice.note.startswith("using the torch backend, because this PyTorch wheel brings its own ROCm runtime")
    assert all(part in choice.note for part in (library, str(standin.executable), "no hardware counters"))
    assert can_measure(choice, tmp_path)


@pytest.mark.parametrize(("name", "executable"), [("rocprofv3", ""), ("auto", "rocprofv3")])
def test_asking_for_rocprofv3_despite_a_clash_gets_a_warning(standin, monkeypatch, tmp_path, name, executable):
    install_wheel(standin, monkeypatch)
    choice = decide(name, {**os.environ, "PYTEST_ROCPROF_ROCPROFV3": executable})
    assert choice.backend.name == "rocprofv3"
    assert choice.note.startswith("warning: this PyTorch wheel brings its own ROCm runtime")
    assert choice.note.endswith("--rocprof-backend=torch.")
    assert not can_measure(choice, tmp_path)
    assert "The likely cause is that this PyTorch wheel" in choice.backend.explain("a hang prints nothing")


@pytest.mark.parametrize(
    ("target", "backend"), [(None, "rocprofv3"), ("rocm/lib", "rocprofv3"), ("torch/lib", "torch")]
)
def test_a_pytorch_that_uses_the_systems_runtime_gets_rocprofv3(standin, monkeypatch, tmp_path, target, backend):
    site = install_wheel(standin, monkeypatch, files=["torch/lib/libtorch_hip.so"])
    if target:
        write_files(tmp_path / target, {"libhsa-runtime64.so.1": ""})
        (site / "torch/lib/libhsa-runtime64.so").symlink_to(tmp_path / target / "libhsa-runtime64.so.1")
    assert decide("auto", os.environ).backend.name == backend


def test_amds_wheels_get_their_own_rocprofv3(standin, monkeypatch, tmp_path):
    site = install_wheel(standin, monkeypatch, files=["_rocm_sdk_core/__init__.py", "_rocm_sdk_devel/bin/hipcc"])
    wrapper = shutil.copytree(standin.executable.parent, tmp_path / "venv/bin") / "rocprofv3"
    (tmp_path / "venv/bin/python").symlink_to(sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "venv/bin/python"))
    without_core = decide("auto", os.environ)
    assert (without_core.backend.name, "a second LLVM" in without_core.note) == ("torch", True)

    own = shutil.copytree(standin.executable.parent, site / "_rocm_sdk_core/bin") / "rocprofv3"
    choice = decide("auto", os.environ)
    assert summary(choice) == ("rocprofv3", f"using {own}, which fits the ROCm wheels in this environment.")
    assert can_measure(choice, tmp_path)
    assert standin.launches()[0][standin.launches()[0].index("--rocm-root") + 1] == str(site / "_rocm_sdk_core")
    for other, problem in [(wrapper, "a second LLVM"), (standin.executable, "would load a second one")]:
        monkeypatch.setenv("PYTEST_ROCPROF_ROCPROFV3", str(other))
        choice = decide("auto", os.environ)
        assert problem in choice.note
        assert not can_measure(choice, tmp_path)


def test_the_choice_follows_the_program_that_is_measured(standin, monkeypatch, tmp_path):
    install_wheel(standin, monkeypatch)
    other = tmp_path / "other/python3"
    write_files(
        tmp_path, {"script": f"#!{sys.executable}", "other/python3": f'#!/bin/sh\nexec {sys.executable} -SI "$@"'}
    )
    other.chmod(0o755)
    for command, backend in [
        ([sys.executable, "bench.py"], "torch"),
        (["env", "A=1", sys.executable, "bench.py"], "torch"),
        ([str(tmp_path / "script")], "torch"),
        (["true"], "rocprofv3"),
        ([str(tmp_path / "missing")], "rocprofv3"),
        ([str(other), "bench.py"], "rocprofv3"),
    ]:
        assert decide("auto", os.environ, command=command).backend.name == backend, command


def test_auto_says_why_it_took_torch_where_rocprofv3_is_broken(standin, monkeypatch):
    install_wheel(standin, monkeypatch)
    standin.executable.write_text("#!/bin/sh\necho usage")
    assert "using the torch backend, because " + str(standin.executable) in decide("auto", os.environ).note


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


@pytest.mark.parametrize("name", ["cupti", "torch", "opencl", "host"])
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
