"""Readers and writers between files and Arrow tables. Nothing here depends on clustering."""
