"""The rows that a command works on: a file in memory, or a Parquet dataset on Dask workers."""
