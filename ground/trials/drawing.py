"""Annotated preview images of an orthomosaic, for visual checks of plot layouts and zones."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.grid import Grid
from ground.trials.orthomosaic import Orthomosaic

BgrColour = tuple[int, ...]

LONG_SIDE_PX = 1800
# A preview is read in at least this many cells along its longer side, of at most this many source pixels each.
MIN_CELLS_PER_SIDE = 12
MAX_SOURCE_CELL_PX = 1500
MIN_MEDIAN_LEVEL = 80
TARGET_MEDIAN_LEVEL = 130
LEGEND_HEIGHT_PX = 40
LEGEND_FONT_SCALE = 0.55
FONT = cv2.FONT_HERSHEY_SIMPLEX
WHITE = (255, 255, 255)
BLACK = (0, 0, 0)
GREY = (170, 170, 170)
# Orange, yellow and blue, which remain distinct with red-green colour blindness.
GRADE_RAMP_BGR = ((30, 110, 240), (70, 235, 255), (220, 130, 30))


def assign_grade_colours(labels: Sequence[str]) -> dict[str, BgrColour]:
    """Spread `labels`, from the lowest grade to the highest, evenly along the colour ramp."""
    positions = np.linspace(0, 2, len(labels))
    channels = [np.interp(positions, range(3), channel) for channel in np.transpose(GRADE_RAMP_BGR)]
    colours = np.transpose(channels).astype(int).tolist()
    return {label: tuple(colour) for label, colour in zip(labels, colours, strict=True)}


def write_image_with_legend(path: Path, image: np.ndarray, legend: Mapping[str, BgrColour]) -> None:
    """Write `image` above a row of labelled colour swatches, in the format of the suffix of `path`."""
    right_padding_px = max(LONG_SIDE_PX // 2 - image.shape[1], 0)
    page = cv2.copyMakeBorder(image, 0, LEGEND_HEIGHT_PX, 0, right_padding_px, cv2.BORDER_CONSTANT, value=WHITE)
    bottom = page.shape[0]
    left = 10
    for text, colour in legend.items():
        cv2.rectangle(page, (left, bottom - 30), (left + 20, bottom - 10), colour, cv2.FILLED)
        cv2.putText(page, text, (left + 26, bottom - 13), FONT, LEGEND_FONT_SCALE, BLACK, 1, cv2.LINE_AA)
        left += 46 + _measure_text(text, LEGEND_FONT_SCALE)[0]
    path.write_bytes(cv2.imencode(path.suffix, page)[1].tobytes())


def _measure_text(text: str, font_scale: float) -> tuple[int, int]:
    (width_px, height_px), _ = cv2.getTextSize(text, FONT, font_scale, 1)
    return width_px, height_px


class MapPreview:
    """A small north-up BGR image of a grid, assembled from the images of its cells."""

    def __init__(self, grid: Grid) -> None:
        self.grid = grid
        self.cell_px = max(LONG_SIDE_PX // max(grid.shape), 1)
        self.image: np.ndarray = np.zeros(
            (grid.row_count * self.cell_px, grid.column_count * self.cell_px, 3), np.uint8
        )

    @classmethod
    def from_mosaic(cls, mosaic: Orthomosaic, area: BaseGeometry) -> "MapPreview":
        """Render the bounding box of `area`."""
        long_side_m = max(np.ptp(np.reshape(area.bounds, (2, 2)), axis=0) * mosaic.metres_per_degree)
        cell_size_m = min(long_side_m / MIN_CELLS_PER_SIDE, MAX_SOURCE_CELL_PX * mosaic.gsd_m)
        preview = cls(mosaic.build_grid(area, cell_size_m))
        for row, column, chip in mosaic.extract_grid_chips(preview.grid):
            preview.paste_cell(row, column, chip.image)
        preview.brighten()
        return preview

    def paste_cell(self, row: int, column: int, cell_image: np.ndarray) -> None:
        side_px = self.cell_px
        top = row * side_px
        left = column * side_px
        thumbnail = cv2.resize(cell_image, (side_px, side_px), interpolation=cv2.INTER_AREA)
        self.image[top : top + side_px, left : left + side_px] = thumbnail

    def compute_data_hull(self) -> BaseGeometry:
        """Return the WGS 84 convex hull of the non-black pixels."""
        points_px = cv2.findNonZero(self.image.max(axis=2))
        hull_px = np.empty((0, 2)) if points_px is None else cv2.convexHull(points_px).reshape(-1, 2) + 0.5
        return shapely.MultiPoint(self.grid.to_lon_lat_deg(hull_px / self.cell_px)).convex_hull

    def draw_outline(self, area: BaseGeometry, colour: BgrColour, thickness_px: int) -> None:
        rings = [self._to_pixels(ring) for ring in shapely.get_rings(shapely.get_parts(area))]
        cv2.polylines(self.image, rings, isClosed=True, color=colour, thickness=thickness_px, lineType=cv2.LINE_AA)

    def draw_label(self, area: BaseGeometry, text: str) -> None:
        """Draw white `text` on black at the centroid of `area`, scaled to fit it."""
        centre_x, centre_y = self._to_pixels(area.centroid)[0].tolist()
        available_px = np.ptp(self._to_pixels(area), axis=0).min()
        unscaled_width_px = max(_measure_text(text, 1)[0], 1)
        font_scale = min(0.7, max(0.3, 0.7 * available_px / unscaled_width_px))
        width_px, height_px = _measure_text(text, font_scale)
        left = centre_x - width_px // 2
        bottom = centre_y + height_px // 2
        cv2.rectangle(
            self.image, (left - 2, bottom + 3), (left + width_px + 2, bottom - height_px - 2), BLACK, cv2.FILLED
        )
        cv2.putText(self.image, text, (left, bottom), FONT, font_scale, WHITE, 1, cv2.LINE_AA)

    def brighten(self) -> None:
        """Stretch the levels of a dark image, such as one of reflectance. Call it before drawing."""
        levels = self.image[::4, ::4].max(axis=2)
        if levels.any() and np.median(levels[levels > 0]) < MIN_MEDIAN_LEVEL:
            gamma = np.log(TARGET_MEDIAN_LEVEL / 255) / np.log(np.median(levels[levels > 0]) / 255)
            self.image = cv2.LUT(self.image, (255 * np.linspace(0, 1, 256) ** gamma).round().astype(np.uint8))

    def blend_classes(self, classes: np.ndarray, colours: Sequence[BgrColour]) -> None:
        """Blend each cell 50% with the colour of its class index, or with black if `colours` has none."""
        palette = np.zeros((256, 3), np.uint8)
        palette[: len(colours)] = colours
        size_px = (self.image.shape[1], self.image.shape[0])
        overlay = cv2.resize(palette[classes], size_px, interpolation=cv2.INTER_NEAREST)
        self.image = cv2.addWeighted(self.image, 0.5, overlay, 0.5, 0)

    def _to_pixels(self, geometry: BaseGeometry) -> np.ndarray:
        points_px = self.grid.to_column_row(shapely.get_coordinates(geometry)) * self.cell_px
        return np.asarray(points_px.clip(-1e6, 1e6), np.int32)
