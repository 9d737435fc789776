"""Failures that profilers are known for, and what to do about each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..devices.amd import GPU_ACCESS


class Remedy(NamedTuple):
    symptom: str
    #: Any of these texts in a failed process's output identifies the failure.
    signs: tuple[str, ...]
    advice: str


def find_remedy(remedies: Sequence[Remedy], output: str) -> str | None:
    return next((remedy.advice for remedy in remedies if any(sign in output for sign in remedy.signs)), None)


#: A process that has started PyTorch on ROCm exports this, and then no profiler records anything in its children.
REGISTER_VARIABLE = "ROCPROFILER_REGISTER_LIBRARY"

_OR_TORCH = "or measure with --rocprof-backend=torch."
POWER_STATE = (
    "Radeon GPUs and APUs count only in a stable power state. As root, run `amd-smi set -g N -l stable_std` for GPU N."
)
AVOID_CLASH = (
    "Use a PyTorch that is built against the installed ROCm (as in AMD's rocm/pytorch images), use AMD's ROCm wheels "
    "with their own rocprofv3, " + _OR_TORCH
)
COUNTERS_NEED_ROCPROFV3 = "The torch backend gives kernel times, but no hardware counters."
NO_KERNELS = (
    "If the test does launch kernels: some Linux distributions build the HSA runtime without rocprofiler-register, "
    "and rocprofv3 then records nothing. Use AMD's ROCm packages or image, " + _OR_TORCH
)

#: The first match wins, so the more specific come first.
ROCPROFV3 = (
    Remedy(
        "`outside of valid rocprofiler configuration period`, or a hang in `import torch`",
        ("outside of valid rocprofiler configuration period",),
        "This rocprofv3 clashes with the profiler library inside a wheel. " + AVOID_CLASH,
    ),
    Remedy(
        "`Option '...' registered more than once`, then an abort or a hang",
        ("registered more than once",),
        "Two copies of LLVM are in one process. With AMD's ROCm wheels, use _rocm_sdk_core/bin/rocprofv3, which is "
        "chosen unless --rocprof-executable names another, " + _OR_TORCH,
    ),
    Remedy(
        "`No HIP GPUs are available`, only when profiled",
        ("No HIP GPUs are available",),
        "If this happens only when measuring, PyTorch's bundled ROCm probably clashes with the system's rocprofv3. "
        + AVOID_CLASH,
    ),
    Remedy(
        "`Request exceeds the capabilities of the hardware`",
        ("exceeds the capabilities of the hardware",),
        "These counters do not fit in one pass on this GPU. Ask for fewer, and report the group as a bug: "
        "pytest-rocprof should have split it.",
    ),
    Remedy(
        "`Unable to find all counters`",
        ("Unable to find all counters",),
        "This GPU or this ROCm release lacks one of the counters. `rocprofv3 -L` lists them; the presets occupancy, "
        "cache, memory and compute choose names that exist.",
    ),
    Remedy(
        "an abort in `hsa_ven_amd_aqlprofile_get_info`, on Strix Halo (gfx1151)",
        ("hsa_ven_amd_aqlprofile_get_info", "Error Calling hsa_iterate_agents"),
        "ROCm 7.2.0 aborts when it collects counters on gfx1151. Upgrade to a later ROCm, or ask for no counters.",
    ),
    Remedy(
        "an abort with `unordered_map::at` while collecting counters",
        ("unordered_map::at",),
        "If counters were asked for: ROCm 7.1 aborts when the machine has a GPU without counter definitions, such as "
        "a Ryzen's integrated gfx1036, even if HIP_VISIBLE_DEVICES hides it. Upgrade ROCm, disable that GPU in the "
        "BIOS, run in a container that is given only the other GPU's render device, or ask for no counters.",
    ),
    Remedy(
        "`filesystem error` or `No space left on device`",
        ("filesystem error", "No space left on device"),
        "rocprofv3 could not write its files. Check that TMPDIR, and ROCPROF_TMPDIR if it is set, name a writable "
        "folder with free space.",
    ),
    Remedy(
        "`unrecognized arguments` from rocprofv3",
        ("rocprofv3: error:",),
        "The rocprofv3 that ran is not the one whose --help was read. With a launcher, give --rocprof-executable a "
        "path that is the same release on every node.",
    ),
    Remedy(
        "no access to the GPU",
        ("/sys/class/kfd", "/dev/kfd", "no ROCm-capable device"),
        "The process cannot reach the GPU. " + GPU_ACCESS,
    ),
    Remedy(
        "a crash or a hang while the output is written",
        ("rocprofv3 caught signal", "rocprofv3_error_signal_handler"),
        "If the tests had finished, a second profiler in the process (PyTorch's, or Triton's Proton) probably broke "
        "rocprofv3's exit. Leave it off in measured tests, " + _OR_TORCH,
    ),
    Remedy(
        "a program that the test starts records nothing",
        (),
        "A process that has started PyTorch passes on ROCPROFILER_REGISTER_LIBRARY: remove it from the program's "
        "environment. A forked process, or one that ends in os._exit or by a signal, writes no trace either: use "
        "multiprocessing's spawn, and let it return.",
    ),
    Remedy("no kernels, and exit status 0", (), NO_KERNELS),
    Remedy("counters read 0", (), POWER_STATE),
    Remedy(
        "`rocprofv3-avail` cannot load its library",
        (),
        "Some pip installs of ROCm do that. Measuring does not need it; use the presets or names that you know.",
    ),
)

CUPTI = (
    Remedy(
        "another profiler holds CUPTI",
        ("CUPTI_ERROR_MULTIPLE_SUBSCRIBERS",),
        "Another profiler holds CUPTI. Do not run the gate under Nsight, or beside Proton or JAX's profiler.",
    ),
    Remedy(
        "CUPTI finds no driver",
        ("CUPTI_ERROR_UNKNOWN", "with error (999)"),
        "CUPTI found no usable NVIDIA driver. Check that `nvidia-smi` works here (a container needs --gpus), and that "
        "its CUDA version is not older than this CUPTI's.",
    ),
    Remedy(
        "CUPTI does not fit the driver",
        ("CUPTI_ERROR_NOT_INITIALIZED", "CUPTI_ERROR_NOT_COMPATIBLE", "CUPTI_ERROR_INVALID_DEVICE"),
        "This CUPTI may not fit the driver or the GPU. Install the CUPTI wheel of your framework's CUDA version.",
    ),
)

OPENCL = (
    Remedy(
        "no OpenCL platform",
        ("PLATFORM_NOT_FOUND_KHR",),
        "No OpenCL driver is installed. Install your GPU's, or for the CPU Debian's pocl-opencl-icd.",
    ),
    Remedy(
        "`unknown target CPU`",
        ("unknown target CPU",),
        "The PoCL wheel cannot compile for this CPU. Uninstall pocl-binary-distribution, and install your "
        "distribution's PoCL (pocl-opencl-icd on Debian).",
    ),
)
