"""Old names, until their users have moved."""

from .runner import DEFAULT_TIMEOUT_S, with_executable
from .runner import ProcessRunner as Bench

__all__ = ["DEFAULT_TIMEOUT_S", "Bench", "with_executable"]
