"""The errors that a user can cause. Each message names the cause and, where there is one, a fix."""

from contextvars import ContextVar

#: While a function is traced, the errors that were made. It must not carry on after a refusal.
RAISED: ContextVar[list["FusersymError"] | None] = ContextVar("raised", default=None)


class FusersymError(Exception):
    """The base of every error that a user can cause."""

    #: Whether its message begins with the line of a traced function, so that no more need be shown.
    is_located = False

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        if (raised := RAISED.get()) is not None:
            raised.append(self)


class FormulaError(FusersymError):
    """A formula, range or fact that cannot be read or evaluated."""


class DefinitionError(FusersymError):
    """A computation that cannot be written as a fusion."""


class ScheduleError(FusersymError):
    """A schedule that would not give the right values."""


class LaunchError(FusersymError):
    """Arguments that a kernel cannot run on, or a device that cannot run it."""


class OutOfRangeError(LaunchError, IndexError, ValueError):
    """An element of an index array is outside its axis. NumPy raises one of the other two."""
