"""From NumPy to a fusion: its operations, tracing, and what a trace depends on."""
