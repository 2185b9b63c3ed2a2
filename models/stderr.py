"""Suppression of what native libraries write to file descriptor 2."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

STDERR_DESCRIPTOR = 2


@contextmanager
def suppress_stderr() -> Iterator[None]:
    """Redirect stderr to the null device, for native libraries whose logging cannot be disabled."""
    sys.stderr.flush()
    saved_descriptor = os.dup(STDERR_DESCRIPTOR)
    try:
        with Path(os.devnull).open("wb") as null_device:
            os.dup2(null_device.fileno(), STDERR_DESCRIPTOR)
        yield
    finally:
        os.dup2(saved_descriptor, STDERR_DESCRIPTOR)
        os.close(saved_descriptor)
