"""Running a function on symbolic arguments. Start at `run`."""
