"""Compares two runs: matches their tests and kernels, applies the rule, and says what changed."""
