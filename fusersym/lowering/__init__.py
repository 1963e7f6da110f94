"""From a schedule to the kernel IR."""
