"""The pipeline of `sprayline plots`: a trial's orthomosaic, plots and measurements become a graded image dataset."""

import math
import re
import shutil
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

import cv2
import numpy as np
import shapely
import yaml
from shapely.geometry.base import BaseGeometry
from typing_extensions import NotRequired, TypedDict

from edge.common.errors import InputError
from edge.common.output_files import select_new_directory, staged_output_directory
from ground.datasets.classification import (
    GROUP_SHEET_NAMES,
    METADATA_FILE_NAME,
    ClassificationDataset,
    DatasetMetadata,
    open_dataset,
)
from ground.geo.feature import buffer_geometry
from ground.geo.geotiff import open_geotiff
from ground.geo.raster import rasterize_area
from ground.tables.table import write_csv
from ground.trials.colour_correction import compute_grey_card_gains
from ground.trials.drawing import GREY, WHITE, MapPreview, assign_grade_colours, write_image_with_legend
from ground.trials.index_layers import INDICES_FILE, IndexLayer, compute_mean_indices, open_index_layers
from ground.trials.layout import (
    MAX_TILE_COUNT,
    Plot,
    build_chip_outline,
    compute_chip_corners,
    compute_short_side_m,
    inset_plot,
)
from ground.trials.layout_options import PlotLayoutOptions
from ground.trials.leaf_nitrogen import read_leaf_nitrogen
from ground.trials.orthomosaic import ImageChip, Orthomosaic
from ground.trials.pooling import PlotImage, PlotRecord, read_pooled_plots, validate_poolable
from ground.trials.scale_resolution import BandOptions
from ground.trials.sheet_reader import SheetOptions
from ground.trials.spad import (
    PlotReadings,
    build_grade_labels,
    cluster_spad,
    find_outlier_plots,
    parse_grade_limits,
    read_spad,
)
from ground.trials.vegetation import compute_vegetation_cover

DEFAULT_TILE_M = 2.0
DEFAULT_GRADE_COUNT = 3
MIN_IMAGE_SIDE_PX = 4
GROUPS_FILE = GROUP_SHEET_NAMES[0]
PLOTS_FILE = "plots.csv"
PREVIEW_FILE = "cut.jpg"
OUTPUT_FILES = (GROUPS_FILE, METADATA_FILE_NAME, INDICES_FILE, PLOTS_FILE, PREVIEW_FILE)

# The reasons for omitting a plot. They stand in place of its grade label in plots.csv and in the preview.
NO_SPAD = "no SPAD reading"
NO_NITROGEN = "no nitrogen value"
OUTLIER = "outlier"
NO_IMAGE = "no picture"
OMISSION_COLOURS = {NO_SPAD: GREY, NO_NITROGEN: GREY, OUTLIER: (200, 0, 255), NO_IMAGE: (90, 90, 90)}


class GradeStatistics(TypedDict):
    plots: int
    pictures: int
    spad: NotRequired[list[float]]  # The minimum and maximum of the plots' means; empty for a grade with no plot.
    nitrogen: NotRequired[list[float]]  # The same in per cent, in place of `spad`.


class TrialDatasetSummary(TypedDict):
    tile_m: float | None  # None if each image is a complete plot.
    grades: dict[str, GradeStatistics]
    left_out: dict[str, list[str]]  # Plot names by the reason for their omission.
    dropped_lines: list[int]
    unmatched: list[str]
    out: str


@dataclass(frozen=True)
class TrialDatasetOptions:
    mosaic_path: Path
    sheet_path: Path
    measurement: Literal["spad", "nitrogen"]
    sheet: SheetOptions
    layout: PlotLayoutOptions
    inset_m: float
    tile_m: float | None  # None selects it from the plot size; 0 extracts complete plots.
    layer_options: Sequence[str]
    layer_scale: str | None
    mask_soil: bool
    grade_count: int | None
    limits: str | None  # Fixed limits between the grades, instead of clustering.
    keep_outliers: bool
    pooled_directories: Sequence[Path]
    trial_name: str | None
    crop_name: str | None
    bands: BandOptions
    grey_card_path: Path | None
    card_level: int
    output_directory: Path | None

    def __post_init__(self) -> None:
        if not self.layout.polygons and not self.layout.grid:
            raise InputError("The plots' layout is missing. Pass either --polygons or --grid.")
        if math.isnan(self.inset_m) or math.isnan(self.tile_m or 0):
            raise InputError("--inset or --tile is not a number. Pass a length in metres.")
        if self.limits is not None and self.grade_count:
            raise InputError("--limits determines the number of grades. Omit --grades.")


class ChipRequest(NamedTuple):
    plot: Plot
    file_name: str
    corners_deg: np.ndarray  # (3, 2): top left, top right and bottom left.


def create_trial_dataset(
    options: TrialDatasetOptions, report_progress: Callable[[int, int], None]
) -> tuple[TrialDatasetSummary, list[str]]:
    """Write the dataset. Return its summary, and notes on how the inputs were read."""
    output_directory = select_new_directory(options.output_directory, "plots")
    pooled_datasets = [open_dataset(directory, min_classes=1) for directory in options.pooled_directories]
    expected = pooled_datasets[0].metadata.radiometry if pooled_datasets else None
    band_options = replace(options.bands, expected=expected, allow_false_colour=True)
    with ExitStack() as stack:
        mosaic = Orthomosaic(options.mosaic_path, stack.enter_context(open_geotiff(options.mosaic_path)), band_options)
        if options.grey_card_path:
            mosaic.gains_bgr = compute_grey_card_gains(options.grey_card_path, options.card_level, mosaic)
        plots = options.layout.resolve_plots(mosaic)
        layers = open_index_layers(options.layer_options, mosaic, stack, options.layer_scale)
        if options.measurement == "spad":
            readings = read_spad(options.sheet_path, plots, options.keep_outliers, options.sheet)
        else:
            readings = read_leaf_nitrogen(options.sheet_path, plots, options.sheet)
        builder = TrialDatasetBuilder(mosaic, layers, plots, readings, pooled_datasets, options)
        output_names = [*builder.labels, *OUTPUT_FILES]
        with staged_output_directory(output_directory, output_names, overwrite=False) as staging_directory:
            builder.extract_images(staging_directory, report_progress)
            builder.add_pooled_plots(staging_directory)
            builder.assign_grades()
            builder.write_dataset(staging_directory)
    notes = [f"Read {readings.source}.", mosaic.scale_note]
    return builder.build_summary(output_directory), [note for note in notes if note]


class TrialDatasetBuilder:
    """Call `extract_images`, `add_pooled_plots`, `assign_grades` and `write_dataset`, in that order."""

    def __init__(
        self,
        mosaic: Orthomosaic,
        layers: dict[str, IndexLayer],
        plots: list[Plot],
        readings: PlotReadings,
        pooled_datasets: Sequence[ClassificationDataset],
        options: TrialDatasetOptions,
    ) -> None:
        self._limits = None if options.limits is None else parse_grade_limits(options.limits)
        grade_count = len(self._limits) + 1 if self._limits else options.grade_count or DEFAULT_GRADE_COUNT
        self.labels = build_grade_labels(grade_count)
        self._mosaic = mosaic
        self._layers = layers
        self._plots = plots
        self._readings = readings
        self._pooled_datasets = pooled_datasets
        self._options = options
        self._inset_areas = {plot: inset_plot(plot, options.inset_m) for plot in plots}
        self._tile_m = self._select_tile_size()
        self._missing_reason = NO_SPAD if options.measurement == "spad" else NO_NITROGEN
        trial = (options.trial_name or mosaic.path.stem).replace("/", "-")
        self._record_by_plot = {
            plot: PlotRecord(trial, plot.name, readings.mean_by_plot.get(plot), plot.grid_position) for plot in plots
        }
        self._records = list(self._record_by_plot.values())  # Pooled plots follow this trial's.
        self._image_areas: list[BaseGeometry] = []
        self._index_names: list[str] = []

    def extract_images(self, directory: Path, report_progress: Callable[[int, int], None]) -> None:
        """Write the complete images of the measured plots to `directory`."""
        requests = self._list_chip_requests()
        corners_deg = np.reshape([request.corners_deg for request in requests], (-1, 3, 2))
        for completed_count, (index, chip) in enumerate(self._mosaic.extract_chips(corners_deg), 1):
            self._write_chip(requests[index], chip, directory)
            report_progress(completed_count, len(requests))
        if not self._image_areas:
            sources = f"{self._mosaic.path} and every layer" if self._layers else self._mosaic.path
            ground = "vegetation in " if self._options.mask_soil else ""
            raise InputError(f"No measured plot lies on {ground}the data of {sources}. Check the layout.")

    def add_pooled_plots(self, directory: Path) -> None:
        """Copy the images of the pooled datasets to `directory`."""
        for dataset_number, dataset in enumerate(self._pooled_datasets, 1):
            validate_poolable(dataset, self._build_metadata(), self._index_names)
            for record in read_pooled_plots(dataset):
                for index, image in enumerate(record.images):
                    path = directory / f"pool{dataset_number}_{image.path.name}"
                    record.images[index] = image._replace(path=shutil.copyfile(image.path, path))
                self._records.append(record)

    def assign_grades(self) -> None:
        """Grade the plots that have an image, by the fixed limits or by clustering."""
        for record in self._records:
            record.outcome = self._missing_reason if record.value is None else NO_IMAGE
        records = [record for record in self._records if record.images]
        values = np.array([record.value for record in records], float)
        is_outlier = np.zeros(len(records), bool)
        if self._options.measurement == "spad" and not self._options.keep_outliers:
            # The pooled plots were screened within their own trials.
            plot_count = sum(bool(record.images) for record in self._record_by_plot.values())
            is_outlier[:plot_count] = find_outlier_plots(values[:plot_count])
        if self._limits:
            grade_indices = iter(np.searchsorted(self._limits, values[~is_outlier], side="right"))
        else:
            grade_indices = iter(cluster_spad(values[~is_outlier], len(self.labels)))
        for index, record in enumerate(records):
            record.outcome = OUTLIER if is_outlier[index] else self.labels[next(grade_indices)]

    def write_dataset(self, directory: Path) -> None:
        """Move the graded images in `directory` into class subdirectories, and write `OUTPUT_FILES`."""
        metadata = self._build_metadata()
        group_rows = []
        index_rows = []
        for label in self.labels:
            (directory / label).mkdir()
            for record in self._select_records(label):
                group = f"{record.trial}/{record.name}" if len(metadata.trials or []) > 1 else record.name
                for image in record.images:
                    relative_path = f"{label}/{image.path.name}"
                    image.path.rename(directory / relative_path)
                    group_rows.append((relative_path, label, group, record.value))
                    index_rows.append((image.path.name, *map(image.vegetation_indices.get, self._index_names)))
        value_header = "spad" if metadata.measurement == "spad" else "value"
        write_csv(directory / GROUPS_FILE, ["file", "label", "group", value_header], group_rows)
        if self._index_names:
            write_csv(directory / INDICES_FILE, ["file", *self._index_names], index_rows)
        self._write_plot_table(directory / PLOTS_FILE)
        settings = {"version": metadata.version} | metadata.model_dump(exclude_defaults=True)
        (directory / METADATA_FILE_NAME).write_text(yaml.safe_dump(settings))
        self._write_preview(directory / PREVIEW_FILE)

    def build_summary(self, output_directory: Path) -> TrialDatasetSummary:
        reasons = (self._missing_reason, OUTLIER, NO_IMAGE)
        return TrialDatasetSummary(
            tile_m=self._tile_m or None,
            grades={label: self._summarize_grade(label) for label in self.labels},
            left_out={reason: [record.name for record in self._select_records(reason)] for reason in reasons},
            dropped_lines=sorted(set(self._readings.rejected_lines)),
            unmatched=list(dict.fromkeys(self._readings.unmatched_names)),
            out=str(output_directory),
        )

    def _select_tile_size(self) -> float:
        """Return the side of an image in metres, or 0 for complete plots."""
        plot_width_m = float(np.median([compute_short_side_m(area) for area in self._inset_areas.values()]))
        tile_m = self._options.tile_m
        if tile_m is None and self._pooled_datasets:
            tile_m = self._pooled_datasets[0].metadata.footprint_m or 0
        if tile_m is None:
            tile_m = min(DEFAULT_TILE_M, int(plot_width_m * 20 + 0.1) / 20)  # Rounded down to a multiple of 5 cm.
        if tile_m > plot_width_m * 1.02:
            raise InputError(f"The plots are {plot_width_m:.2f} m wide. Pass a smaller --tile, or 0 for entire plots.")
        image_side_m = tile_m or plot_width_m
        if image_side_m < MIN_IMAGE_SIDE_PX * self._mosaic.gsd_m:
            raise InputError(
                f"An image {image_side_m:.2g} m wide has too few pixels of {self._mosaic.gsd_m:.2g} m. "
                "Check the layout and --tile, or pass a mosaic of higher resolution."
            )
        return tile_m

    def _list_chip_requests(self) -> list[ChipRequest]:
        requests = []
        for plot_number, plot in enumerate(self._plots, 1):
            if plot not in self._readings.mean_by_plot:
                continue
            safe_name = re.sub(r"[^A-Za-z0-9]+", "-", plot.name)[:40]
            for tile_number, corners_deg in enumerate(compute_chip_corners(self._inset_areas[plot], self._tile_m), 1):
                requests.append(ChipRequest(plot, f"{plot_number:03}_{safe_name}_{tile_number}.png", corners_deg))
            if len(requests) > MAX_TILE_COUNT:
                raise InputError(f"The plots contain over {MAX_TILE_COUNT:,} tiles. Pass a larger --tile.")
        return requests

    def _write_chip(self, request: ChipRequest, chip: ImageChip, directory: Path) -> None:
        """Write the chip, unless the mosaic or an index layer lacks data there."""
        if self._tile_m:
            area = build_chip_outline(request.corners_deg)
        else:
            area = self._inset_areas[request.plot]
            chip = _mask_chip(chip, area, request.corners_deg)
        if not chip.is_complete:
            return
        mask_soil = self._options.mask_soil
        cover = compute_vegetation_cover(chip.image, self._mosaic.band_scale.radiometry)
        vegetation_indices = compute_mean_indices(area, self._mosaic, self._layers, mask_soil)
        if np.isfinite(list(vegetation_indices.values())).all() and (cover or not mask_soil):
            path = directory / request.file_name
            path.write_bytes(cv2.imencode(".png", chip.image)[1].tobytes())
            self._record_by_plot[request.plot].images.append(PlotImage(path, vegetation_indices, cover))
            self._image_areas.append(area)
            self._index_names = list(vegetation_indices)

    def _select_records(self, outcome: str) -> list[PlotRecord]:
        return [record for record in self._records if record.outcome == outcome]

    def _summarize_grade(self, label: str) -> GradeStatistics:
        records = self._select_records(label)
        values = [record.value for record in records if record.value is not None]
        statistics = GradeStatistics(plots=len(records), pictures=sum(len(record.images) for record in records))
        statistics[self._options.measurement] = [min(values), max(values)] if values else []
        return statistics

    def _write_plot_table(self, path: Path) -> None:
        rows = []
        for record in self._records:
            measures = [
                [image.vegetation_cover, *map(image.vegetation_indices.get, self._index_names)]
                for image in record.images
            ]
            means = np.array(measures, float).mean(axis=0).round(4).tolist() if measures else []
            means = means or [None] * (1 + len(self._index_names))
            position = record.grid_position or (None, None)
            rows.append((record.name, *position, record.value, record.outcome, record.trial, len(measures), *means))
        header = ["plot", "row", "column", self._options.measurement, "grade", "trial", "images", "cover"]
        write_csv(path, [*header, *self._index_names], rows)

    def _build_metadata(self) -> DatasetMetadata:
        scale = self._mosaic.band_scale
        return DatasetMetadata(
            labels=self.labels,
            source=self._mosaic.path.name,
            trials=list(dict.fromkeys(record.trial for record in self._records)),
            crop=self._options.crop_name or None,
            footprint_m=self._tile_m or None,
            gsd_m=round(self._mosaic.gsd_m, 6),
            measurement=self._options.measurement,
            soil_mask=self._options.mask_soil,
            radiometry=None if scale.is_plain_colour else scale.radiometry,
        )

    def _write_preview(self, path: Path) -> None:
        """Draw each image's outline in white, and each plot's outline in the colour of its outcome."""
        block = shapely.GeometryCollection([plot.area for plot in self._plots]).envelope
        margin_m = max(3 * compute_short_side_m(self._plots[0].area) / 2, compute_short_side_m(block) / 10)
        extent = buffer_geometry(block, margin_m).intersection(self._mosaic.outline.envelope)
        preview = MapPreview.from_mosaic(self._mosaic, extent)
        for area in self._image_areas:
            preview.draw_outline(area, WHITE, thickness_px=1)
        colours = assign_grade_colours(self.labels) | OMISSION_COLOURS
        for plot, area in self._inset_areas.items():
            # A small inset keeps the outlines of adjacent plots from overlapping.
            outline = buffer_geometry(area, -compute_short_side_m(area) / 40)
            preview.draw_outline(outline, colours[self._record_by_plot[plot].outcome], thickness_px=3)
            preview.draw_label(area, plot.name)
        outcomes = {record.outcome for record in self._record_by_plot.values()}
        legend = {outcome: colour for outcome, colour in colours.items() if outcome in outcomes}
        write_image_with_legend(path, preview.image, legend)


def _mask_chip(chip: ImageChip, area: BaseGeometry, corners_deg: np.ndarray) -> ImageChip:
    """Zero the pixels outside `area`, and compute the data fraction over `area` alone."""
    height_px, width_px = chip.image.shape[:2]
    pixel_from_deg = np.linalg.inv(corners_deg[1:] - corners_deg[0]) * (width_px, height_px)
    area_px = shapely.transform(area, lambda points_deg: (points_deg - corners_deg[0]) @ pixel_from_deg)
    is_inside = rasterize_area(area_px, (height_px, width_px))
    image = chip.image * is_inside[..., None]
    return ImageChip(image, float(image.any(axis=2).sum() / max(int(is_inside.sum()), 1)))
