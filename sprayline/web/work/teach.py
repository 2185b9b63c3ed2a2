"""The work behind the Teach screen. A painting's image paths are absolute here."""

import base64
from pathlib import Path
from typing import Any

from ground.learning.painting.document import Bounds, Painting
from ground.learning.painting.fitting import TooFewStrokesError, fit_painting, save_painted_model
from ground.learning.painting.preview import classify_view, encode_overlay_png
from sprayline.web.worker import ProgressReporter


def save_model(_: ProgressReporter, painting: Painting, path: Path, overwrite: bool) -> dict[str, Any]:
    return {"path": f"models/{path.name}", "balanced_accuracy": save_painted_model(painting, path, overwrite)}


def build_preview(painting: Painting, image_index: int, view: Bounds) -> dict[str, Any]:
    try:
        model = fit_painting(painting)
    except TooFewStrokesError as error:
        return {"hint": str(error), "overlay": None}
    preview = classify_view(model, painting.images[image_index], view)
    spray_fraction, unknown_fraction = preview.grid.compute_fractions()
    return {
        "hint": "Zoom in or pan to see the result on the rest." if preview.is_partial else None,
        "overlay": f"data:image/png;base64,{base64.b64encode(encode_overlay_png(preview.grid)).decode()}",
        "bounds": preview.bounds,
        "spray_fraction": spray_fraction,
        "unknown_fraction": unknown_fraction,
    }
