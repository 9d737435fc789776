"""Old names, until their users have moved."""

from .entries import Outcome
from .run_builder import RunBuilder as Tally

__all__ = ["Outcome", "Tally"]
