"""The `learned` method: a graph network says how far to trust each measurement, and the smoother does the geometry."""
