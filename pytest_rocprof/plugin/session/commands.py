"""Moved to plugin/commands.py."""

from ..commands import with_commands

__all__ = ["with_commands"]
