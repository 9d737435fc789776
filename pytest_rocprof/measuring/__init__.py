"""Starts, watches and collects the measuring processes. What runs within them is in `inside`."""
