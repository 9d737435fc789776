"""Plain values shared by every layer. Nothing here does I/O or imports another layer."""
