"""What runs in a job's driver, a Dask task that hands out chunks and joins their results."""
