"""Physics, in NumPy float64."""
