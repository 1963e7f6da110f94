"""The default schedulers for a CPU."""
