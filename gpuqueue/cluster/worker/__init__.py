"""What runs in every worker: its runtime, and the task that runs one chunk."""
