import subprocess
import sys
from contextlib import contextmanager
from dataclasses import replace

import pytest

from pytest_rocprof.devices import lock_gpus, visible_gpus
from pytest_rocprof.errors import MeasureError


class Waited(Exception):
    pass


def refuse_to_wait(gpu):
    raise Waited(gpu.index)


@contextmanager
def other_run(environment):
    code = (
        "from pytest_rocprof.devices import amd, lock_gpus\n"
        f"with lock_gpus(amd.amd_gpus({environment!r})): print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        yield holder
        holder.kill()


def test_a_gpu_is_locked_whatever_its_number_and_freed_by_a_kill(machine, tmp_path):
    environment = machine()
    files, gpus, waited = set(tmp_path.rglob("*")), visible_gpus(environment), []
    with other_run(environment | {"ROCR_VISIBLE_DEVICES": "2"}) as holder:
        with lock_gpus(gpus[:2] * 2, refuse_to_wait):
            pass
        with lock_gpus(gpus, lambda gpu: (waited.append(gpu), holder.kill())):
            assert waited == [gpus[2]]
    assert set(tmp_path.rglob("*")) == files


def test_an_interrupted_wait_frees_what_it_held(machine):
    gpus = visible_gpus(machine())
    for busy in gpus:
        with lock_gpus([busy]), pytest.raises(Waited, match=str(busy.index)), lock_gpus(gpus, refuse_to_wait):
            pass
    with lock_gpus(gpus, refuse_to_wait):
        pass


def test_containers_meet_in_a_shared_folder(machine, tmp_path, monkeypatch):
    gpu = visible_gpus(machine())[0]
    monkeypatch.setenv("PYTEST_ROCPROF_LOCK_DIR", str(tmp_path))
    with lock_gpus([gpu]), pytest.raises(Waited), lock_gpus([replace(gpu, folder=tmp_path)], refuse_to_wait):
        pass
    [file] = tmp_path.glob("*.lock")
    assert file.stat().st_mode & 0o444 == 0o444


def test_a_missing_lock_folder_is_an_error(machine, tmp_path, monkeypatch):
    gpus = visible_gpus(machine())
    monkeypatch.setenv("PYTEST_ROCPROF_LOCK_DIR", str(tmp_path / "absent"))
    with pytest.raises(MeasureError, match="Set PYTEST_ROCPROF_LOCK_DIR"), lock_gpus(gpus):
        pass
