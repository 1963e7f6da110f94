"""Showing, explaining and proving what a schedule or a kernel does."""
