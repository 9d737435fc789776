"""What runs inside a measuring process, and in the ranks and scripts that it starts."""
