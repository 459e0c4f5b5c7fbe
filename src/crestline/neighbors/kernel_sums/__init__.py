"""Gaussian kernel sums in time linear in the number of points."""
