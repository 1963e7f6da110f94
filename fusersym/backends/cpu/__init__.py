"""Compiling and running kernels on the CPU."""
