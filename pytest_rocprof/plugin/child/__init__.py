"""The plugin inside a measuring process."""
