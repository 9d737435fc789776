"""One module per output. All render the same values, and keep names from tests and traces as text."""
