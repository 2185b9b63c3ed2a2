"""The options and the image files that `predict` has both for photographs and for an orthomosaic."""

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from ground.learning.image_scale import ImageScale
from ground.learning.overlay import PREDICTION_COLOURS, draw_overlay
from ground.learning.score_grid import ScoreGrid

OVERLAY_SUFFIX = ".overlay.jpg"
MAX_OVERLAY_SIDE_PX = 4096


@dataclass(frozen=True, kw_only=True)
class MaskOptions:
    input_path: Path
    output_directory: Path | None  # by default, a new one in runs/
    overwrite: bool = False
    scale: ImageScale = field(default_factory=ImageScale)
    # These apply only to an orthomosaic.
    rates: str | None = None
    buffer_m: float | None = None
    band_names: list[str] = field(default_factory=list)
    white_level: float | None = None


def write_mask_png(path: Path, grid: ScoreGrid, shape: tuple[int, ...]) -> None:
    path.write_bytes(cv2.imencode(".png", grid.render_mask(shape))[1].tobytes())


def write_overlay(path: Path, grid: ScoreGrid, image: np.ndarray) -> None:
    overlay = draw_overlay(image, grid.render_mask(image.shape), PREDICTION_COLOURS)
    path.write_bytes(cv2.imencode(".jpg", overlay)[1].tobytes())
