"""Giving a class the methods that only a later stage can write.

A tensor's operators belong to the frontend, and a schedule's picture to ``explain``. The stage that
knows how attaches them, so that no stage imports a later one.
"""

from collections.abc import Callable

_OF_THE_CLASS = {"__module__", "__doc__", "__dict__", "__weakref__"}


def attach(*targets: type) -> Callable[[type], type]:
    """A decorator for a class whose methods become those of ``targets``."""

    def decorate(methods: type) -> type:
        for name, value in vars(methods).items():
            if name not in _OF_THE_CLASS and value is not None:  # None is the hash beside an __eq__
                for target in targets:
                    setattr(target, name, value)
        return methods

    return decorate
