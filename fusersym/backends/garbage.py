"""Python's collector of cycles, which by default takes about an eighth of a long compilation."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

#: So many new objects take a few tens of megabytes.
YOUNG_OBJECTS = 200_000


@contextmanager
def rare_collections() -> Iterator[None]:
    """Most objects then die before a collection looks at them, and the old are seldom searched."""
    young, *older = gc.get_threshold()
    if is_ours := 0 < young < YOUNG_OBJECTS:  # If not, an outer block or the user has seen to it.
        gc.set_threshold(YOUNG_OBJECTS, *older)
    try:
        yield
    finally:
        if is_ours:
            gc.set_threshold(young, *older)
