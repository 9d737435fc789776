"""The opencl backend, which records through pyopencl."""
