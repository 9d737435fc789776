"""What a third party needs to add a backend or a reader. See docs/architecture.md."""

from .backends.protocol import Backend, Capture, CounterPlan, Launch, Request
from .errors import InputError, MeasureError, UsageError
from .hookspecs import hookimpl
from .model.device import Device
from .model.kernel import Kernel, Resources
from .model.trace import Dispatches, Spans, Trace, Window
from .readers.protocol import Reader, Source

__all__ = [
    "Backend",
    "Capture",
    "CounterPlan",
    "Device",
    "Dispatches",
    "InputError",
    "Kernel",
    "Launch",
    "MeasureError",
    "Reader",
    "Request",
    "Resources",
    "Source",
    "Spans",
    "Trace",
    "UsageError",
    "Window",
    "hookimpl",
]
