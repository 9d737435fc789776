"""The torch backend, which records through torch.profiler."""
