"""How long jobs say where they are. The caller passes the listener in."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with what is being done and the share of the job that is finished, from 0 to 1."""


def silent(activity: str, finished: float) -> None:
    """The default listener."""
