"""The rocprofv3 backend, and the hardware counters that it collects."""
