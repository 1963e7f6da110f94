"""The benchmark: each suite checks its results, times them, and gives a report."""
