"""The rules of a job. Nothing here does I/O or reads a clock, so any history can be replayed."""
