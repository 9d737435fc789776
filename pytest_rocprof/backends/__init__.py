"""Ways to capture kernels, and the choice between them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import NamedTuple

from ..errors import MeasureError, UsageError
from ..hookspecs import hookimpl, hooks
from .protocol import Backend

AUTO = "auto"


@hookimpl
def rocprof_backends() -> Sequence[Backend]:
    from .cupti.backend import CuptiBackend
    from .host import HostBackend
    from .opencl.backend import OpenclBackend
    from .rocprofv3.backend import Rocprofv3Backend
    from .torch.backend import TorchBackend

    return [Rocprofv3Backend(), CuptiBackend(), TorchBackend(), OpenclBackend(), HostBackend()]


def all_backends() -> dict[str, Backend]:
    """By name, in the order that `auto` tries them. A third party's comes first, and may replace one of ours."""
    found: dict[str, Backend] = {}
    for offered in hooks(__name__).rocprof_backends():
        for backend in offered:
            found.setdefault(backend.name, backend)
    return found


class Choice(NamedTuple):
    backend: Backend
    #: What to tell the user before measuring: why `auto` fell back, or a warning. Usually empty.
    note: str = ""


def decide(name: str, environment: Mapping[str, str], *, check: bool = True, command: Sequence[str] = ()) -> Choice:
    """Choose the backend for measuring `command`, which by default is this interpreter."""
    return Choice(choose_backend(name, environment, check=check))


def choose_backend(name: str, environment: Mapping[str, str], *, check: bool = True) -> Backend:
    """`check=False` takes a named backend on trust: inside a measuring process, or when that runs on another node."""
    backends = all_backends()
    if name == AUTO:
        return _first_with_a_gpu(backends, environment)
    if name not in backends:
        names = [AUTO, *backends]
        guess = "".join(f" Did you mean {close}?" for close in get_close_matches(name.lower(), names, n=1))
        raise UsageError(f"there is no backend {name!r}.{guess} The backends are {', '.join(names)}.")
    if check and (reason := backends[name].unavailable(environment, need_gpu=False)):
        raise MeasureError(f"the {name} backend cannot measure here: {reason}")
    return backends[name]


def _first_with_a_gpu(backends: Mapping[str, Backend], environment: Mapping[str, str]) -> Backend:
    reasons = []
    for name, backend in backends.items():
        if backend.automatic:
            reason = backend.unavailable(environment, need_gpu=True)
            if reason is None:
                return backend
            reasons.append(f"  {name}: {reason}\n")
    raise MeasureError(
        f"found no backend that can measure a GPU here.\n{''.join(reasons)}"
        "Run `rocprof-gate doctor` for details. To measure on the CPU, choose the opencl, torch or host backend."
    )
