"""A job's files: its checkpoint, and the input and output that its client opened."""
