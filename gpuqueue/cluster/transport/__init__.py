"""Files that carry a job's rows between its processes, so that the scheduler never holds them in memory."""
