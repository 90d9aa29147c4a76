"""Apache Beam jobs that turn photos or CSV shards into a TFDS dataset."""
