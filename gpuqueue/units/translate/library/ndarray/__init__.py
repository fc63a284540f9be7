"""Arrays as values: what NumPy does with whole arrays."""
