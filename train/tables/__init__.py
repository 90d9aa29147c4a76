"""Training, scoring, prediction and export for tables."""
