"""Apache Beam jobs that turn photos or a table into a TFDS dataset."""
