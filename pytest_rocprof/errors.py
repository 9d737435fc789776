"""The errors that users see. Each message names the cause and the next step, and is shown without a traceback."""


class RocprofError(Exception):
    """The base of every error that pytest-rocprof raises on purpose."""


class UsageError(RocprofError):
    """An option, a marker argument or a call that makes no sense."""


class InputError(RocprofError):
    """A trace or a stored run that cannot be read or written."""


class MeasureError(RocprofError):
    """No profiler, no device, or a capture that cannot be trusted."""


class MismatchError(RocprofError):
    """Runs that cannot be compared or merged."""
