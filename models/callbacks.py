"""Types of the callbacks through which long-running work reports to its caller."""

from collections.abc import Callable

LogCallback = Callable[[str], None]
ProgressCallback = Callable[[int, int], None]  # (completed count, total count)


def discard_message(message: str) -> None:
    """The `LogCallback` of a caller that reports nothing."""
