"""The `gpu_code` fixture, which gates compiled kernels in the ordinary run and so needs no GPU."""
