"""The suites. Each is a function from ``Options`` to ``Results``, listed in ``cli/bench.py``."""
