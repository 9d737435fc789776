"""Measures a git ref beside the working tree."""
