"""The default schedulers for a GPU."""
