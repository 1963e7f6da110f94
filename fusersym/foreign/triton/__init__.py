"""Reads a ``@triton.jit`` function, and what it uses of the module around it."""
