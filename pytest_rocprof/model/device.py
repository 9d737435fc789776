"""Which GPU ran the kernels."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field

_CPU_ARCHITECTURES = ("x86", "amd64", "i386", "i686", "aarch64", "arm", "ppc", "riscv", "s390", "loongarch")


@dataclass(frozen=True)
class Device:
    """A kind of device. Empty fields are unknown, as in most imported traces."""

    product: str = ""
    architecture: str = ""
    compute_units: int = 0
    #: The individual card, from `card_id`. It is shown, but plays no part in choosing a baseline.
    card: str = field(default="", compare=False)
    #: The PCI vendor and device id in lower-case hex, such as "1002:74a1". Unlike the product name, it does not depend
    #: on the installed software.
    pci_id: str = ""

    @property
    def is_cpu(self) -> bool:
        """The opencl, torch and host backends can measure on a CPU, whose architecture is as `uname -m` gives it."""
        return self.architecture.lower().startswith(_CPU_ARCHITECTURES)

    @property
    def processor(self) -> str:
        return "CPU" if self.is_cpu else "GPU"

    def __str__(self) -> str:
        details = [self.architecture, f"{self.compute_units} CUs" if self.compute_units else ""]
        known = ", ".join(filter(None, details))
        if self.product and known:
            return f"{self.product} ({known})"
        return self.product or known or "an unknown device"


def card_id(serial: str) -> str:
    """Hash a card's serial number or UUID, so that a public baseline does not give it away."""
    return hashlib.sha256(serial.encode()).hexdigest()[:10]
