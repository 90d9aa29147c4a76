"""CSV shards to a dataset."""
