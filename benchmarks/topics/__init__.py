"""One module for each topic. Its `run_benchmark()` yields a `Measurement` for each figure."""
