"""Formulas from index code in Python, Triton, C and CUDA. It is parsed, and never run.

Each language's syntax becomes one kind of tree, that of Python's `ast`. `interpreter.py` follows
the tree with formulas in place of numbers, by the language's own arithmetic (`integers.py`).
"""
