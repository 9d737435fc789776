"""The commands that look at one trace."""
