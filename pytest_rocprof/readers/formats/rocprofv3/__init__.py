"""What rocprofv3 writes, in ROCm 6.2 and later."""
