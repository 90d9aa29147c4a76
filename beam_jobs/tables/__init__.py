"""A table to a dataset."""
