"""What the older rocprof and rocprofv2 write."""
