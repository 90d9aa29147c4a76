"""Which photos are duplicates of one another, and which are related."""
