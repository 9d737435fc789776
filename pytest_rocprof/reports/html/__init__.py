"""Self-contained pages. Each is readable without scripts; with them, its rows sort, filter and open."""
