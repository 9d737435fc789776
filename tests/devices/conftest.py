import pytest

import pytest_rocprof.devices
from tests.standin.sysfs import make_sysfs


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """Makes a machine with four AMD GPUs and no other, and returns the environment that shows it."""
    monkeypatch.setattr(pytest_rocprof.devices, "nvidia_gpus", lambda environment: [])
    monkeypatch.delenv("PYTEST_ROCPROF_LOCK_DIR", raising=False)

    def make(architecture="gfx942", serial=1):
        make_sysfs(tmp_path / "sys", architecture, gpus=4, serial=serial)
        return {"PYTEST_ROCPROF_SYSFS": str(tmp_path / "sys")}

    return make
