"""SeededPeaks: propagation of a few labels over a multilevel neighbor graph."""
