"""What the processes of a job send to each other, and the names that they share."""
