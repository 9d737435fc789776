"""The plugin in the user's own pytest session."""
