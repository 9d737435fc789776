"""The cupti backend, for NVIDIA GPUs."""
