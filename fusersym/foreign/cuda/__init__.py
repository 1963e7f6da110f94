"""Reads a ``__global__`` function, and what it uses of the file around it."""
