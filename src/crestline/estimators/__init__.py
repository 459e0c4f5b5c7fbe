"""scikit-learn classes: each validates, calls a method and sets attributes."""
