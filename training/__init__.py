"""Training of the networks that AutoPeaks uses. Run `python -m training --help`."""
