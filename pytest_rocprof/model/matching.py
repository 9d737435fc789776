"""Moved to identity.py."""

from .identity import match_entries

__all__ = ["match_entries"]
