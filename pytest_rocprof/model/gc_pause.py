"""Moved to run.py."""

from .run import collector_paused

__all__ = ["collector_paused"]
