"""What the IR knows of a trace."""

from typing import Protocol


class Witness(Protocol):
    """Knows the sizes and numbers of one call, and records what the function asks about them."""

    #: Whether the function has returned, and whether its fusion has been built too.
    finished: bool
    closed: bool

    def count_operation(self) -> None:
        """Told of each operation that is defined, so that it can refuse an endless loop."""
