"""A spatial index whose partitions are local indexes on the workers."""
