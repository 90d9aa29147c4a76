"""Training, scoring, prediction and export."""
