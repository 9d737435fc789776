"""Self-contained pages. Each can be read without scripts; with them, its rows sort, filter and open."""
