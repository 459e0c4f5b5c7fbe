"""The algorithms, as functions from arrays and an index to named tuples of arrays."""
