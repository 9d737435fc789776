"""The outputs of `summary`, `query` and `convert`."""
