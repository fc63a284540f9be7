"""Reads Parquet files and folders, and holds large parsed tables in one."""
