"""The cluster as NumPy columns with a row per node, the indexes that count pods on them, and trials."""
