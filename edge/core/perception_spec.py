"""What the core needs to know of the camera and the models."""

from dataclasses import dataclass

from models.spray.spot_settings import SpotSettings


@dataclass(frozen=True)
class PerceptionSpec:
    """Records store the fields by position."""

    profile: str  # "field" or "paper"
    stride: int  # the most frames between classifications
    view_count: int  # of a cell, for one decision
    has_grader: bool
    size_px: tuple[int, int]
    min_view_count: int = 0  # sufficient where `view_count` would need every frame; 0 in earlier records
    spot: SpotSettings | None = None  # None unless the model is a spot model
    cell_size_m: float = 0.2
    detects_hazards: bool = False  # False in earlier records
    max_grade_delay_frames: int = 0  # spent waiting for a frame that is not classified; 0 in earlier records


NO_PERCEPTION = PerceptionSpec("none", 0, 0, False, (0, 0))  # a blanket flight without a camera
