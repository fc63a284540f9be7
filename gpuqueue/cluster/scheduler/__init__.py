"""What runs in Dask's scheduler: it places each job's driver, and keeps what must outlive it."""
