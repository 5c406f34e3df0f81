"""The errors that a user can cause."""


class HalideError(Exception):
    """A mistake in a pipeline, a schedule or an input. The message gives a way out."""

    __module__ = "loopc"


class ScheduleError(HalideError):
    """A schedule that is illegal for its algorithm. Another schedule may work."""


class RaceError(ScheduleError):
    """Two emulated GPU threads met at one point with nothing to order them."""
