"""Statistics, verdicts, summaries and diagnosis: pure functions of the model, with no I/O."""
