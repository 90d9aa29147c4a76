"""What the columns are: their types, and their roles."""
