"""One module or folder for each trace format."""
