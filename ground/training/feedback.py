"""The channel through which a workflow reports to the user without depending on the terminal."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass

from models.callbacks import LogCallback, ProgressCallback


@dataclass(frozen=True)
class UserFeedback:
    log: LogCallback
    track_progress: Callable[[str, str], AbstractContextManager[ProgressCallback]]  # (title, unit)
