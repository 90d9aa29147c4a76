"""Training, scoring, prediction and export for photos."""
