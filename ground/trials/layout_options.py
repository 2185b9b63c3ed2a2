"""Resolution of the layout options (`--polygons`, or `--grid` and its position) into the plots of a trial."""

import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from edge.common.errors import InputError
from ground.trials.drawing import MapPreview
from ground.trials.layout import Plot, RotatedFrame, build_grid_plots, read_area, read_plots
from ground.trials.orthomosaic import Orthomosaic

COUNT_PATTERN = r"[1-9]\d{0,4}"
DECIMAL_PATTERN = r"\d{1,5}(?:\.\d+)?"
DEGREES_PATTERN = r"-?\d{1,3}\.\d+"


@dataclass(frozen=True)
class PlotLayoutOptions:
    """The unparsed values of the layout options. Construction rejects combinations that conflict."""

    polygons: Path | None
    id_field: str | None
    grid: str | None  # ROWSxCOLUMNS
    guard: str | None  # ROWS,COLUMNS
    rotation_deg: float | None  # Anticlockwise, relative to the mosaic's rows.
    block: Path | None
    size: str | None  # WIDTHxHEIGHT in metres
    centre: str | None  # LATITUDE,LONGITUDE
    alley: str | None = None  # ROWS,COLUMNS in metres, or one width for both

    def __post_init__(self) -> None:
        has_grid_options = self.guard or self.alley or self.block or self.size or self.rotation_deg is not None
        if (self.polygons and self.grid) or (has_grid_options and not self.grid):
            raise InputError(
                "Pass either --polygons, or --grid with its --guard, --alley, --rotation, and --block or --size."
            )
        if self.id_field and not self.polygons:
            raise InputError("--id names an attribute of --polygons. Pass --polygons, or omit --id.")
        if (self.block and self.size) or (self.centre and not self.size):
            raise InputError("Position the grid either with --block, or with --size and optionally --centre.")
        if self.rotation_deg is not None and math.isnan(self.rotation_deg):
            raise InputError("--rotation is not a number. Pass an angle in degrees.")

    def resolve_plots(self, mosaic: Orthomosaic) -> list[Plot]:
        """Return the plots, or an empty list if neither `polygons` nor `grid` is set."""
        if not self.grid:
            return read_plots(self.polygons, self.id_field) if self.polygons else []
        row_count, column_count = _parse_number_pair("--grid", self.grid, COUNT_PATTERN, example="7x24")
        rotation_deg = mosaic.rotation_deg + (self.rotation_deg or 0)
        block = self._resolve_block(mosaic, rotation_deg)
        infer_rotation = not self.size and self.rotation_deg is None
        alley = self.alley or "0"
        if re.fullmatch(DECIMAL_PATTERN, alley):
            alley = f"{alley},{alley}"
        return build_grid_plots(
            block,
            rotation_deg=None if infer_rotation else rotation_deg,
            shape=(int(row_count), int(column_count)),
            guard_plots=_parse_number_pair("--guard", self.guard or "0,0", DECIMAL_PATTERN, example="1,2"),
            alleys_m=_parse_number_pair("--alley", alley, DECIMAL_PATTERN, example="1,0.5"),
        )

    def _resolve_block(self, mosaic: Orthomosaic, rotation_deg: float) -> BaseGeometry:
        """Return the outline of the grid with its guard plots. By default it is the extent of the mosaic's data."""
        if self.block:
            return read_area(self.block)
        if self.size:
            frame = RotatedFrame(self._resolve_centre(mosaic), mosaic.metres_per_degree, rotation_deg)
            width_m, height_m = _parse_number_pair("--size", self.size, DECIMAL_PATTERN, example="62.4x21")
            rectangle_m = shapely.box(-width_m / 2, -height_m / 2, width_m / 2, height_m / 2)
            block = shapely.transform(rectangle_m, frame.to_degrees)
        else:
            block = MapPreview.from_mosaic(mosaic, mosaic.outline).compute_data_hull()
        if not block.area:
            raise InputError(f"The grid has no area on {mosaic.path}. Check --size, and that the mosaic contains data.")
        return block

    def _resolve_centre(self, mosaic: Orthomosaic) -> np.ndarray:
        """Return the (longitude, latitude) of the grid's centre. By default it is the mosaic's centre."""
        if not self.centre:
            return np.array(mosaic.outline.centroid.coords[0])
        lat_deg, lon_deg = _parse_number_pair("--centre", self.centre, DEGREES_PATTERN, example="43.52,124.82")
        if not mosaic.outline.contains(shapely.Point(lon_deg, lat_deg)):
            raise InputError(f"--centre {self.centre} is not on {mosaic.path}. Pass latitude first, then longitude.")
        return np.array([lon_deg, lat_deg])


def _parse_number_pair(option: str, text: str, number_pattern: str, example: str) -> tuple[float, float]:
    match = re.fullmatch(rf"\s*({number_pattern})\s*[xX\u00d7,; ]\s*({number_pattern})\s*", text)
    if not match:
        raise InputError(f"{option} is {text}. Pass two numbers, such as {example}.")
    return float(match[1]), float(match[2])
