"""The Dask backend. It is imported only when the input is a Dask collection."""
