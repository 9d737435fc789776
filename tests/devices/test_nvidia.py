import json
import subprocess
import sys

import pytest

from pytest_rocprof.devices.nvidia import uuid_card
from tests.standin import nvidia
from tests.standin.sysfs import make_sysfs

UUID = "GPU-a1a1a1a1-a1a1-a1a1-a1a1-a1a1a1a1a1a1"


@pytest.fixture
def ask(tmp_path_factory, monkeypatch):
    """NVML is loaded once in a process, so each question gets its own."""
    nvidia.install(tmp_path_factory, monkeypatch)

    def evaluate(expression):
        code = f"import ctypes, json; from pytest_rocprof.devices import *; print(json.dumps({expression}))"
        return json.loads(subprocess.check_output([sys.executable, "-c", code]))

    return evaluate


def test_identity_readings_and_other_processes(ask):
    first, second, _ = ask(
        "[(str(g.device), g.uuid, str(g.folder), g.readings(), g.other_processes()) for g in visible_gpus({})]"
    )
    readings = {"clock_mhz": 1980, "memory_clock_mhz": 2619, "watts": 412.5}
    readings |= {"utilisation_percent": 88, "memory_used_bytes": 4}
    assert second == ["NVIDIA H100 (sm_90)", UUID, "/sys/bus/pci/devices/0000:1b:00.0", readings, [4999999]]
    assert first[3] == readings | {"celsius": 55}


@pytest.mark.parametrize(("listed", "visible"), [("", []), ("2,0", [2, 0]), (UUID, [1]), ("0,-1,1", [0]), ("7,1", [])])
def test_hidden_gpus_are_not_touched(ask, listed, visible):
    found, touched = ask(
        f"[[int(gpu.uuid[-1]) for gpu in visible_gpus({{'CUDA_VISIBLE_DEVICES': {listed!r}}})], "
        "list((ctypes.c_int * 3).in_dll(ctypes.CDLL('libnvidia-ml.so.1'), 'standin_touched'))]"
    )
    assert (found, touched) == (visible, [index in visible for index in range(3)])


def test_restrict_counts_within_what_is_visible(ask):
    assert ask(f"[restrict({{}}, {UUID!r}), restrict({{'CUDA_VISIBLE_DEVICES': '2,0'}}, '0')]") == [
        {"CUDA_VISIBLE_DEVICES": "1", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"},
        {"CUDA_VISIBLE_DEVICES": "2"},
    ]


def test_a_built_in_radeon_does_not_shift_the_numbers(ask, tmp_path):
    make_sysfs(tmp_path, "gfx1151")
    environment = {"PYTEST_ROCPROF_SYSFS": str(tmp_path)}
    seen = ask(f"[[gpu.uuid[:8] for gpu in visible_gpus(restrict({environment}, n))] for n in (0, 1)]")
    assert seen == [["GPU-a000", "GPU-a0a0"], ["GPU-a1a1"]]


@pytest.mark.parametrize(("listed", "slice_"), [("MIG-a4a4a4a4-a4a4-a4a4-a4a4-a4a4a4a4a4a4", "a4"), ("2", "a3")])
def test_a_mig_device_has_its_own_identity_and_its_cards_sensors(ask, monkeypatch, listed, slice_):
    monkeypatch.setenv("STANDIN_MIG", "1")
    [found] = ask(
        "[(str(g.device), g.device.pci_id, g.device.card, g.readings()['clock_mhz']) "
        f"for g in visible_gpus({{'CUDA_VISIBLE_DEVICES': {listed!r}}})]"
    )
    assert found == ["NVIDIA H100 MIG 3g.40gb (sm_90)", "10de:2330", uuid_card(slice_ * 16), 1980]
