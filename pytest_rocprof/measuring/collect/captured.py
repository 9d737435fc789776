"""Old names, until their users have moved."""

from .traces import ProcessTraces, check_lifetime

__all__ = ["Captured", "check_lifetime"]


class Captured(ProcessTraces):
    of_guests = ProcessTraces.of_scripts
