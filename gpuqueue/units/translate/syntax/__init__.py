"""Takes Python's syntax apart, and builds the IR."""
