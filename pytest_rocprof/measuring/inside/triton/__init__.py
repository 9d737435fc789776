"""Makes each call of `triton.testing.do_bench` a measurement of its callable."""
