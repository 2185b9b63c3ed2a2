"""What a user has painted. This module imports nothing heavy, so that a web server can validate requests with it.

Positions and radii are fractions of an image's width on the ground, measured right and down from its top left corner.
So they do not depend on the image's scale, or on the shape of its pixels.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

MAX_IMAGE_COUNT = 40
MAX_STROKE_COUNT = 2000  # on one image
MAX_STROKE_POINT_COUNT = 4000

Coordinate = Annotated[float, Field(ge=-1, le=100)]
Point = tuple[Coordinate, Coordinate]
Bounds = tuple[Coordinate, Coordinate, Coordinate, Coordinate]  # left, top, right, bottom
PaintingMode = Literal["field", "spot", "fallow"]


class _FrozenModel(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Stroke(_FrozenModel):
    brush: Literal["spray", "non-spray", "erase"]
    radius: float = Field(gt=0, le=1)
    points: tuple[Point, ...] = Field(min_length=1, max_length=MAX_STROKE_POINT_COUNT)


class PaintedImage(_FrozenModel):
    path: str
    gsd_m: float | None = Field(default=None, ge=1e-4, le=1)  # None to take it from the file's metadata
    strokes: tuple[Stroke, ...] = Field(default=(), max_length=MAX_STROKE_COUNT)  # a later one covers an earlier one


class Painting(_FrozenModel):
    """The spot settings are ignored in the `field` mode, and the strokes in the `fallow` mode."""

    images: tuple[PaintedImage, ...] = Field(default=(), max_length=MAX_IMAGE_COUNT)
    mode: PaintingMode = "field"
    sensitivity: float | None = None
    min_size_m: float | None = None
    lead_m: float | None = None
    trail_m: float | None = None
