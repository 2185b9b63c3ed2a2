"""An image with labels, in any of the supported formats."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np


class LabelledImage(NamedTuple):
    image_path: Path | None  # None if the image is embedded in the label file
    label_path: Path
    read: Callable[[], tuple[np.ndarray, np.ndarray]]  # returns the BGR image and its mask

    @property
    def path(self) -> Path:
        """The file that identifies the image to the user."""
        return self.image_path or self.label_path
