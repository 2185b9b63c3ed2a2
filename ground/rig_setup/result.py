"""The result of a calibration routine, and its application to the rig file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from edge.common.output_files import find_unused_path, write_atomic
from ground.rig_setup.yaml_editor import KeyPath, amend_rig


@dataclass
class CalibrationResult:
    settings: dict[KeyPath, Any]  # new values, by key path in the rig
    deviations: dict[str, float]  # standard deviations and residuals, for the rig's `calibrated` section
    messages: list[str]  # lines for stdout
    image: np.ndarray  # a diagnostic image, BGR
    warnings: list[str] = field(default_factory=list)
    metrics: dict[str, Any] = field(default_factory=dict)  # additional keys for --json

    @property
    def changes(self) -> dict[KeyPath, Any]:
        """`settings`, and `deviations` rounded to three significant digits."""
        changes = dict(self.settings)
        for name, deviation in self.deviations.items():
            changes["calibrated", name] = float(f"{deviation:.3g}")
        return changes


def save_calibration(result: CalibrationResult, rig_path: Path, routine_name: str, dry_run: bool) -> Path | None:
    """Update the rig, and save the diagnostic image beside it under an unused name, whose path is returned.

    With `dry_run`, the update is only validated. If the update fails, the image is removed again.
    """
    amend_rig(rig_path, result.changes, write=False)
    if dry_run:
        return None
    image_path = find_unused_path(rig_path.parent, f"{rig_path.stem}.{routine_name}-", ".png")
    write_atomic(image_path, cv2.imencode(".png", result.image)[1].tobytes())
    try:
        amend_rig(rig_path, result.changes)
    except BaseException:
        image_path.unlink()
        raise
    return image_path
