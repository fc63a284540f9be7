"""What runs in the user's process: it describes and submits a job, and serves the job's files."""
