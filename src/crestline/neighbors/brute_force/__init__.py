"""Indexes that compare blocks of queries with blocks of points."""
