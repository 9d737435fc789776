"""The real clocks, for code that runs beside a test which may have replaced the functions of `time`.

Each is wrapped in a partial because freezegun also replaces any module attribute that is one of those functions.
"""

import time
from functools import partial

#: A monotonic clock for this process.
monotonic_ns = partial(time.perf_counter_ns)
#: The clock that all processes of a machine share, and that rocprofv3 stamps kernels with.
boot_ns = partial(time.clock_gettime_ns, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))
