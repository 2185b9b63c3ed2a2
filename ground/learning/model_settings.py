"""The settings that a user chooses for a cell model: spot spraying, the cell size and the sensitivity."""

import math
from dataclasses import dataclass, replace
from typing import TypeVar

from edge.common.errors import InputError
from models.spray.cell_classifier import CellClassifier
from models.spray.cell_features import CELL_SIZE_M
from models.spray.fallow_preset import FallowPreset
from models.spray.spot_settings import SpotSettings

DEFAULT_SENSITIVITY = 0.5
THRESHOLD_RANGE = 0.4  # of the spray score, from sensitivity 0 to sensitivity 1
# A crop model is biased against spraying. For a spot model, a missed target costs as much as a false one.
SPOT_THRESHOLD = 0.5
SPOT_CELL_SIZE_M = 0.1
SEEDLING_CELL_SIZE_M = 0.05  # for a minimum target size of at most this
MIN_SOURCE_PX_PER_CELL = 4
CELL_SIZE_STEP_M = 0.05
MAX_SPOT_DISTANCE_M = 2.0

Model = TypeVar("Model", CellClassifier, FallowPreset)


@dataclass(frozen=True)
class ModelSettings:
    spot: SpotSettings | None = None
    sensitivity: float = DEFAULT_SENSITIVITY

    def __post_init__(self) -> None:
        if not 0 <= self.sensitivity <= 1:
            raise InputError(f"--sensitivity is {self.sensitivity:g}. Pass a value from 0 to 1; the default is 0.5.")
        if self.spot:
            distances_m = {"--min-size": self.spot.min_size_m, "--lead": self.spot.lead_m, "--trail": self.spot.trail_m}
            for option, distance_m in distances_m.items():
                if not 0 <= distance_m <= MAX_SPOT_DISTANCE_M:
                    raise InputError(
                        f"{option} is {distance_m:g}. Pass metres, from 0 to {MAX_SPOT_DISTANCE_M:g}: 0.1 for 10 cm."
                    )

    @classmethod
    def from_options(
        cls,
        is_spot: bool,
        min_size_m: float | None,
        lead_m: float | None,
        trail_m: float | None,
        sensitivity: float | None,
    ) -> "ModelSettings":
        """An option that is None takes its default."""
        options = {"min_size_m": min_size_m, "lead_m": lead_m, "trail_m": trail_m}
        distances_m = {name: distance_m for name, distance_m in options.items() if distance_m is not None}
        if distances_m and not is_spot:
            raise InputError("--min-size, --lead and --trail are settings of a spot model. Add --spot, or omit them.")
        spot = SpotSettings(**distances_m) if is_spot else None
        return cls(spot, DEFAULT_SENSITIVITY if sensitivity is None else sensitivity)

    def select_cell_size_m(self, gsd_m: float) -> float:
        """A spot model has the smallest cells that images of `gsd_m` resolve, down to what its targets need."""
        if not self.spot:
            return CELL_SIZE_M
        resolved_size_m = math.ceil(gsd_m * MIN_SOURCE_PX_PER_CELL / CELL_SIZE_STEP_M - 1e-6) * CELL_SIZE_STEP_M
        needed_size_m = SEEDLING_CELL_SIZE_M if self.spot.min_size_m <= SEEDLING_CELL_SIZE_M else SPOT_CELL_SIZE_M
        return round(min(max(resolved_size_m, needed_size_m), CELL_SIZE_M), 2)

    def apply_to_model(self, model: Model, cell_size_m: float) -> Model:
        """Return a newly fitted `model` with these settings."""
        threshold = SPOT_THRESHOLD if self.spot else model.threshold
        threshold -= (self.sensitivity - DEFAULT_SENSITIVITY) * THRESHOLD_RANGE
        return replace(model, threshold=round(threshold, 4), cell_size_m=cell_size_m, spot=self.spot or model.spot)
