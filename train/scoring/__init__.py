"""Scores, intervals and comparisons, for both tasks. Needs neither TensorFlow nor HTML."""
