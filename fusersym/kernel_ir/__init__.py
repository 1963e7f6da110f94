"""The kernel IR: its nodes, how to build and walk them, and their iterations."""
