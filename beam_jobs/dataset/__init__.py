"""The stored dataset: its format, and how it is published."""
