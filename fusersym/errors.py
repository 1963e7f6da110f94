"""The errors that a user can cause. Each message names the cause and, where there is one, a fix."""


class FusersymError(Exception):
    """The base of every error that a user can cause."""


class FormulaError(FusersymError):
    """A formula, range or fact that cannot be read or evaluated."""


class DefinitionError(FusersymError):
    """A computation that cannot be written as a fusion."""


class ScheduleError(FusersymError):
    """A schedule that would not give the right values."""


class LaunchError(FusersymError):
    """Arguments that a kernel cannot run on, or a device that cannot run it."""
