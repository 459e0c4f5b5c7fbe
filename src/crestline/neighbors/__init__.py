"""One interface for neighbour searches, and its backends."""
