"""A job's map image. It is stored in the job, so it moves with it, and can be shown in flight without a GIS library."""

import json
from pathlib import Path

from edge.common.output_files import write_atomic

IMAGE_PATH = "source/backdrop.webp"
BOUNDS_PATH = "source/backdrop.json"

Backdrop = tuple[bytes, tuple[float, ...]]  # a WebP image, and its west, south, east and north in degrees


def save_backdrop(job_path: Path, backdrop: Backdrop) -> None:
    image, bounds_deg = backdrop
    (job_path / IMAGE_PATH).parent.mkdir(exist_ok=True)
    (job_path / BOUNDS_PATH).unlink(missing_ok=True)  # an interrupted write must not pair an image with old bounds
    write_atomic(job_path / IMAGE_PATH, image)
    write_atomic(job_path / BOUNDS_PATH, json.dumps(bounds_deg))


def load_backdrop(job_path: Path) -> Backdrop | None:
    """Return None if the job has no readable backdrop."""
    try:
        west, south, east, north = map(float, json.loads((job_path / BOUNDS_PATH).read_text()))
        return (job_path / IMAGE_PATH).read_bytes(), (west, south, east, north)
    except (OSError, TypeError, ValueError):
        return None
