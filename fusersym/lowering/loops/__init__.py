"""The loops around those statements, and the work that threads do together. Start at `nests`."""
