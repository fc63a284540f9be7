"""Writes a job's rows to a file or a folder, and publishes them whole."""
