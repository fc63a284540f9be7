"""What the monitor knows of jobs and workers, and how a client asks for it. It draws nothing."""
