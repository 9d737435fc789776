"""One run at a time on each GPU.

The lock is an `flock` on the card's own folder in sysfs. Every user can open that, nothing is left behind, and the
kernel frees it however the holder dies.
"""

from __future__ import annotations

import fcntl
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import MeasureError
from .gpu import Gpu

#: Each container has a sysfs of its own, so containers that share a GPU lock a file in a folder that they all mount.
LOCK_FOLDER_VARIABLE = "PYTEST_ROCPROF_LOCK_DIR"


@contextmanager
def lock_gpus(gpus: Iterable[Gpu], on_wait: Callable[[Gpu], object] = lambda gpu: None) -> Iterator[None]:
    """Lock all these GPUs. `on_wait` is called before waiting for one that another run holds."""
    targets = {path: gpu for gpu in gpus for path in _lock_paths(gpu)}
    with ExitStack() as held:
        # All runs lock in one order, so two that want the same GPUs cannot each end up with half.
        for path in sorted(targets, key=lambda path: (targets[path].device.card, path.suffix, path)):
            descriptor = _open(path)
            held.callback(os.close, descriptor)
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                on_wait(targets[path])
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _lock_paths(gpu: Gpu) -> list[Path]:
    shared = os.environ.get(LOCK_FOLDER_VARIABLE)
    paths = [gpu.folder.resolve()] if gpu.folder.is_dir() else []
    if shared or not paths:
        # Not TMPDIR, which differs between users and between jobs.
        paths.append(Path(shared or "/tmp") / f"pytest-rocprof-{gpu.device.card}.lock")
    return paths


def _open(path: Path) -> int:
    try:
        # Linux refuses a plain O_CREAT on another user's file in /tmp, so creating and opening are separate steps.
        with suppress(FileExistsError):
            created = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL, 0o644)
            os.fchmod(created, 0o644)
            return created
        return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except OSError as error:
        raise MeasureError(
            f"cannot lock the GPU through {path}: {error.strerror}. "
            f"Set {LOCK_FOLDER_VARIABLE} to a folder that every user of this GPU can write to."
        ) from error
