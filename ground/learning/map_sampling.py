"""Training cells from labelled map areas, over a GeoTIFF or over the mosaic of a scouting flight."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import IO, TYPE_CHECKING

import cv2
import numpy as np
import shapely

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from ground.geo.local_grid import LocalGrid, to_local_metres
from ground.learning.model_settings import ModelSettings
from ground.learning.preview import TrainingPreview
from ground.learning.rasterize import LabelRasterizer, get_bounding_box
from ground.learning.small_targets import enlarge_small_targets
from ground.learning.training_set import FOLD_COUNT, TOTAL_TILE_COUNT, Folds
from ground.survey.flight import ProgressCallback, SurveyFlight
from ground.survey.mosaic import FlightMosaic
from ground.survey.tiles import get_grid_edges, make_grid_from_edges, pad_grid, split_grid, to_pixel_grid
from models.fit.cell_samples import (
    CLASS_LABELS,
    CLASS_NAMES,
    NO_DATA,
    SAMPLING_GSD_M,
    TILE_SIDE_CELLS,
    UNSURE,
    resample_labelled_image,
    sample_region,
)
from models.spray.cell_features import CELL_SIZE_M

if TYPE_CHECKING:
    from ground.trials.orthomosaic import Orthomosaic

PIXELS_PER_CELL = round(CELL_SIZE_M / SAMPLING_GSD_M)
CONTEXT_CELLS = 6  # of imagery around the labelled ground
MAX_REGION_SIDE_CELLS = 200
MAX_REGION_SIDE_PX = 4096
MAX_EXTENT_M = 10_000


@dataclass(frozen=True)
class GeoreferencedImagery:
    name: str
    origin: LocalFrame
    extent: LocalGrid
    gsd_m: float
    read_image: Callable[[LocalGrid], np.ndarray]  # BGR at `gsd_m`, black where there is no data
    get_data_mask: Callable[[LocalGrid], np.ndarray | bool]  # the cells that may have data, without reading the image


def build_flight_imagery(
    flight: SurveyFlight,
    rasterizer: LabelRasterizer,
    cell_size_m: float,
    spill_file: IO[bytes],
    progress: ProgressCallback,
) -> GeoreferencedImagery:
    """Build the mosaic of `flight` near the labelled areas only."""

    def is_near_labels(region: LocalGrid) -> bool:
        return rasterizer.has_labels_in(pad_grid(region, TILE_SIDE_CELLS).to_lat_lon_grid(flight.origin))

    mosaic = FlightMosaic(PIXELS_PER_CELL, spill_file, is_near_labels, cell_size_m)
    extent = mosaic.add_flight(flight, progress)
    return GeoreferencedImagery(
        name=flight.name,
        origin=flight.origin,
        extent=extent,
        gsd_m=cell_size_m / PIXELS_PER_CELL,
        read_image=lambda region: mosaic.read_image(region)[0],
        get_data_mask=lambda region: mosaic.tiles.read(region)["weight"] > 0,
    )


def build_mosaic_imagery(orthomosaic: "Orthomosaic", settings: ModelSettings) -> GeoreferencedImagery:
    path = orthomosaic.path
    if orthomosaic.gsd_m > CELL_SIZE_M:
        raise InputError(
            f"{path} has pixels of {orthomosaic.gsd_m:.2f} m. Pass an image with {CELL_SIZE_M:g} m or finer."
        )
    cell_size_m = settings.select_cell_size_m(orthomosaic.gsd_m)
    origin = LocalFrame(orthomosaic.outline.centroid.y, orthomosaic.outline.centroid.x)

    def read_region(region: LocalGrid) -> np.ndarray:
        row_count, column_count = region.shape
        corners_deg = region.to_lat_lon_grid(origin).to_lon_lat_deg(
            np.array([[(0, 0), (column_count, 0), (0, row_count)]])
        )
        return next((chip.image for _, chip in orthomosaic.extract_chips(corners_deg)), np.zeros((1, 1, 3), np.uint8))

    return GeoreferencedImagery(
        name=path.name,
        origin=origin,
        extent=LocalGrid.from_bounds(to_local_metres(orthomosaic.outline, origin).bounds, cell_size_m, math.inf),
        gsd_m=orthomosaic.gsd_m,
        read_image=read_region,
        get_data_mask=lambda region: True,
    )


def sample_map_folds(
    imagery: GeoreferencedImagery, rasterizer: LabelRasterizer, preview: TrainingPreview, is_spot: bool = False
) -> Folds:
    """Each fold is a strip of the labelled extent. Each class gets half of the tiles, distributed by area."""
    rng = np.random.default_rng(0)
    side_cells = max(
        min(MAX_REGION_SIDE_CELLS, int(MAX_REGION_SIDE_PX * imagery.gsd_m / imagery.extent.cell_size_m)), 1
    )
    strips = _split_extent(_compute_labelled_extent(imagery, rasterizer))
    regions = [
        (fold_index, region) for fold_index, strip in enumerate(strips) for region in split_grid(strip, side_cells)
    ]
    cell_counts = np.array([_count_class_cells(imagery, rasterizer, region) for _, region in regions])
    class_totals = cell_counts.sum(axis=0)
    for class_name, total in zip(CLASS_NAMES, class_totals, strict=True):
        if not total:
            raise InputError(f"No {class_name} area overlaps {imagery.name}. Draw one, as both classes are needed.")
    region_weights = (cell_counts / class_totals).mean(axis=1)
    tile_counts = np.diff(np.rint(np.cumsum(region_weights) * TOTAL_TILE_COUNT), prepend=0).astype(int)
    folds: Folds = [[] for _ in range(FOLD_COUNT)]
    for (fold_index, region), tile_count in zip(regions, tile_counts.tolist(), strict=True):
        if tile_count:
            image, mask = _read_labelled_region(imagery, rasterizer, region)
            if is_spot:
                mask = enlarge_small_targets(mask, PIXELS_PER_CELL)
            preview.add_region(image, mask)
            folds[fold_index].append(sample_region(image, mask, tile_count, rng))
    return folds


def _count_class_cells(imagery: GeoreferencedImagery, rasterizer: LabelRasterizer, region: LocalGrid) -> list[int]:
    mask = np.where(
        imagery.get_data_mask(region), rasterizer.render_mask(region.to_lat_lon_grid(imagery.origin)), UNSURE
    )
    return [int(np.count_nonzero(mask == label)) for label in CLASS_LABELS]


def _read_labelled_region(
    imagery: GeoreferencedImagery, rasterizer: LabelRasterizer, region: LocalGrid
) -> tuple[np.ndarray, np.ndarray]:
    image = imagery.read_image(region)
    mask = rasterizer.render_mask(to_pixel_grid(region, PIXELS_PER_CELL).to_lat_lon_grid(imagery.origin))
    # Deep shadow is black too, but only in spots that the morphological opening removes.
    kernel = np.ones((5, 5), np.uint8)
    no_data_mask = cv2.morphologyEx(cv2.inRange(image, np.zeros(3), np.zeros(3)), cv2.MORPH_OPEN, kernel)
    image, mask = resample_labelled_image(image, mask, imagery.gsd_m, region.cell_size_m)
    no_data_mask = cv2.dilate(cv2.resize(no_data_mask, mask.shape[::-1]), kernel)
    return image, np.where(no_data_mask, np.uint8(NO_DATA), mask)


def _compute_labelled_extent(imagery: GeoreferencedImagery, rasterizer: LabelRasterizer) -> LocalGrid:
    box = get_bounding_box(imagery.extent.to_lat_lon_grid(imagery.origin))
    clipped_areas = shapely.GeometryCollection([area.geometry.intersection(box) for area in rasterizer.areas])
    if not clipped_areas.area:
        raise InputError(
            f"None of the areas overlaps {imagery.name}, which is at latitude {box.centroid.y:.5f}, longitude "
            f"{box.centroid.x:.5f}. Check that both are of one site, and that latitude and longitude are not swapped."
        )
    extent = imagery.extent
    if rasterizer.background_label == UNSURE:
        bounds_m = to_local_metres(clipped_areas.envelope, imagery.origin).bounds
        extent = pad_grid(LocalGrid.from_bounds(bounds_m, extent.cell_size_m, math.inf), CONTEXT_CELLS)
    if max(extent.shape) * extent.cell_size_m > MAX_EXTENT_M:
        raise InputError(f"The labelled ground is over {MAX_EXTENT_M // 1000} km across. Label one farm at a time.")
    return extent


def _split_extent(extent: LocalGrid) -> list[LocalGrid]:
    """Split the longer side of `extent` into `FOLD_COUNT` equal parts."""
    top, left, bottom, right = get_grid_edges(extent)
    if extent.shape[1] > extent.shape[0]:
        columns = np.linspace(left, right, FOLD_COUNT + 1, dtype=int).tolist()
        return [make_grid_from_edges(top, start, bottom, end, extent.cell_size_m) for start, end in pairwise(columns)]
    rows = np.linspace(top, bottom, FOLD_COUNT + 1, dtype=int).tolist()
    return [make_grid_from_edges(start, left, end, right, extent.cell_size_m) for start, end in pairwise(rows)]
