"""What a function reads and writes outside itself, and whether that changed. Start at `search`."""
