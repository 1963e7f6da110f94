"""Every use of numba's private parts. Other modules use only what numba documents.

They may change in any release, so ``pyproject.toml`` admits only the releases that they were
checked against. ``tests/backends/test_numba_internals.py`` says what to check for a new one.
"""
