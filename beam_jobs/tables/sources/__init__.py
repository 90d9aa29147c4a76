"""Reading tables: which files there are, how each is laid out, and its rows in blocks."""
