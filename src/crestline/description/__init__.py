"""Descriptions of clusters in the terms of the table that was clustered."""
