"""Starts and watches the measuring processes."""
