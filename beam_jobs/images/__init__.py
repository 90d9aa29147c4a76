"""Photos to a dataset."""
