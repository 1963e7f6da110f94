"""The benchmark's formulas in the libraries that it compares with."""
