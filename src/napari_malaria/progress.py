"""How long work reports on itself and is stopped, with no knowledge of who is watching."""

from collections.abc import Callable

Progress = Callable[[int, int], None]
"""Called with the steps done and the steps in all. It stops the work by raising `Cancelled`."""


class Cancelled(Exception):
    """Raised by a `Progress` callback when the user has asked to stop."""


def unwatched(done: int, total: int) -> None:
    """The `Progress` of work that nobody watches."""


def part_of(progress: Progress, start: int, end: int, whole: int = 1000) -> Progress:
    """Reports one stage of the work as the steps from `start` to `end` of the `whole`."""
    return lambda done, total: progress(start + (end - start) * done // max(total, 1), whole)
