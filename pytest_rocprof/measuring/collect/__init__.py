"""Turns the traces of measuring processes into runs."""
