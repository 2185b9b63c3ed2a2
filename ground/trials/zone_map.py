"""Classification of a complete orthomosaic in grid squares, and the files that describe the resulting zones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from ground.geo.exports import write_geotiff
from ground.geo.prescription_files import PRESCRIPTION_FILES, ZoneRates, write_prescription_files
from ground.geo.zones import NO_DATA_CLASS, write_zones
from ground.trials.drawing import BLACK, GREY, MapPreview, assign_grade_colours, write_image_with_legend
from ground.trials.non_crop import find_bare_squares, find_other_vegetation
from ground.trials.orthomosaic import Orthomosaic
from ground.trials.vegetation import compute_vegetation_cover
from models.grading.grader import UNKNOWN, resize_to_input

RASTER_FILE = "zones.tif"
ZONES_FILE = "zones.geojson"
PREVIEW_FILE = "zones.jpg"
OUTPUT_FILES = (RASTER_FILE, ZONES_FILE, PREVIEW_FILE, *PRESCRIPTION_FILES)
NON_CROP = "non-crop"
MIN_DATA_FRACTION = 0.5  # A square with less data is outside the field.
MIN_SQUARE_SIDE_PX = 12

# Takes a square's image and WGS 84 outline, and returns its label and score.
SquareClassifier = Callable[[np.ndarray, shapely.Polygon], tuple[str, float]]


@dataclass(frozen=True)
class SquareGrader:
    """What mapping needs of a network or a feature classifier."""

    labels: Sequence[str]
    footprint_m: float
    size_px: int
    classify_square: SquareClassifier


class ZoneStatistics(TypedDict):
    squares: int
    area_ha: float
    rate_l_ha: NotRequired[float]
    litres: NotRequired[float]
    n_kg_ha: NotRequired[float]  # For rates in kg N/ha.
    rate_kg_ha: NotRequired[float]  # For a solid product, in place of `rate_l_ha`.
    product_kg: NotRequired[float]


class ZoneMapSummary(TypedDict):
    square_m: float
    zones: dict[str, ZoneStatistics]


@dataclass(frozen=True)
class ZoneMap:
    preview: MapPreview
    side_m: float
    class_names: list[str]  # The model's labels, then UNKNOWN and NON_CROP.
    classes: np.ndarray  # Indices into `class_names`, or the no-data value.
    scores: np.ndarray
    score_name: str = "confidence"

    def build_summary(self, rates: ZoneRates | None) -> ZoneMapSummary:
        square_counts = np.bincount(self.classes.ravel(), minlength=len(self.class_names)).tolist()
        zones = {}
        for name in self.class_names:
            class_index = self.class_names.index(name)  # A model may have its own class named NON_CROP.
            area_ha = square_counts[class_index] * self.side_m**2 / 1e4
            zones[name] = ZoneStatistics(squares=square_counts[class_index], area_ha=area_ha)
            if rates:
                attributes = rates.get_attributes(name)
                if rates.product:
                    zones[name]["n_kg_ha"] = attributes["n_kg_ha"]
                if rates.is_solid:
                    zones[name]["rate_kg_ha"] = attributes["rate_kg_ha"]
                    zones[name]["product_kg"] = attributes["rate_kg_ha"] * area_ha
                else:
                    zones[name]["rate_l_ha"] = attributes["rate_l_ha"]
                    zones[name]["litres"] = attributes["rate_l_ha"] * area_ha
        return ZoneMapSummary(square_m=self.side_m, zones=zones)

    def write_files(self, directory: Path, rates: ZoneRates | None) -> None:
        """Write the output files, with a prescription only if `rates` is given. This tints the preview in place."""
        grid = self.preview.grid
        class_key = ", ".join(f"{index} {name}" for index, name in enumerate(self.class_names))
        class_band = np.where(self.classes == NO_DATA_CLASS, np.nan, self.classes)
        write_geotiff(directory / RASTER_FILE, grid, {f"grade: {class_key}": class_band, self.score_name: self.scores})
        write_zones(directory / ZONES_FILE, grid, self.classes, self.class_names)
        if rates:
            write_prescription_files(directory, grid, self.classes, self.class_names, rates)
        colours = assign_grade_colours(self.class_names[:-2]) | {UNKNOWN: GREY, NON_CROP: BLACK}
        self.preview.blend_classes(self.classes, list(colours.values()))
        legend = {f"{name}: {rates.format_rate(name)}" if rates else name: colour for name, colour in colours.items()}
        write_image_with_legend(directory / PREVIEW_FILE, self.preview.image, legend)


def grade_mosaic(
    mosaic: Orthomosaic,
    grader: SquareGrader,
    boundary: BaseGeometry | None,
    report_progress: Callable[[int, int], None],
) -> ZoneMap:
    """Grade `mosaic` in squares of the grader's footprint. Without a `boundary`, graded squares delimit the crop."""
    side_m = grader.footprint_m
    if side_m < min(MIN_SQUARE_SIDE_PX, grader.size_px / 2) * mosaic.gsd_m:
        raise InputError(
            f"{mosaic.path} has pixels of {mosaic.gsd_m:.2g} m, too coarse for a grader of {side_m:g} m squares. "
            "Export it at the resolution that the grader was trained on."
        )
    zones = classify_squares(mosaic, side_m, grader.labels, grader.size_px, grader.classify_square, report_progress)
    classes = zones.classes
    unknown_index = len(grader.labels)
    if boundary is None:
        is_non_crop = find_other_vegetation(classes < unknown_index, classes == unknown_index)
    else:
        is_non_crop = np.isnan(zones.preview.grid.rasterize_areas([boundary], [0])) & (classes != NO_DATA_CLASS)
    classes[is_non_crop] = zones.class_names.index(NON_CROP)
    return zones


def classify_squares(
    mosaic: Orthomosaic,
    side_m: float,
    labels: Sequence[str],
    size_px: int,
    classify_square: SquareClassifier,
    report_progress: Callable[[int, int], None],
) -> ZoneMap:
    """Classify each complete square, resized to `size_px`. A partial square is unknown, and a bare one non-crop."""
    grid = mosaic.build_grid(mosaic.outline, side_m)
    class_names = [*labels, UNKNOWN, NON_CROP]
    classes = np.full(grid.shape, NO_DATA_CLASS, np.uint8)
    scores = np.full(grid.shape, np.nan, np.float32)
    cover = np.zeros(grid.shape, np.float32)
    preview = MapPreview(grid)
    for completed_count, (row, column, chip) in enumerate(mosaic.extract_grid_chips(grid), 1):
        if chip.data_fraction >= MIN_DATA_FRACTION:
            image = resize_to_input(chip.image, size_px)
            label = UNKNOWN
            if chip.is_complete:
                bounds_deg = grid.to_lon_lat_deg(np.array([(column, row + 1), (column + 1, row)])).ravel()
                label, scores[row, column] = classify_square(image, shapely.box(*bounds_deg))
            classes[row, column] = class_names.index(label)
            cover[row, column] = compute_vegetation_cover(image, mosaic.band_scale.radiometry)
            preview.paste_cell(row, column, image)
        report_progress(completed_count, classes.size)
    if (classes == NO_DATA_CLASS).all():
        raise InputError(f"{mosaic.path} has no square of {side_m:g} m with data. Pass a mosaic of the entire field.")
    classes[find_bare_squares(cover, classes < len(labels)) & (classes != NO_DATA_CLASS)] = class_names.index(NON_CROP)
    preview.brighten()
    return ZoneMap(preview, side_m, class_names, classes, scores)
