"""What Python's operators and functions do with values."""
