"""The statistical rule and its schedule. docs/method.md explains both."""
