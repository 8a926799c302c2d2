"""Where tasks run: threads on this machine, or a Dask cluster."""
