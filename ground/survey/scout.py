"""The pipeline of `sprayline scout`: from a flight to a mosaic, zones, a prescription and a preview image."""

import json
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np
from typing_extensions import NotRequired, TypedDict

from calibration.geometry.geodesy import LocalFrame
from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory
from edge.perception.pipeline import Perception
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.grade_rates import DEFAULT_LABEL, GradeRates
from ground.geo.local_grid import LocalGrid
from ground.geo.map_files import format_names
from ground.geo.zones import NO_DATA_CLASS, build_zone_features
from ground.survey.cell_accumulator import CellAccumulator
from ground.survey.flight import ProgressCallback, SurveyFlight
from ground.survey.mosaic import FlightMosaic
from ground.survey.mosaic_files import OverviewImage, write_kmz, write_mosaic_geotiff
from ground.survey.tiles import DEFAULT_CELL_SIZE_M, split_grid
from ground.survey.zoning import BASE_ZONE_NAMES, CROP, OUT_OF_DISTRIBUTION, classify_block
from ground.trials.drawing import BLACK, BgrColour, assign_grade_colours, write_image_with_legend
from models.spray.cell_model import CellModel
from models.spray.frame_classifier import FrameClassifier

GEOTIFF_FILE = "mosaic.tif"
KMZ_FILE = "mosaic.kmz"
PREVIEW_FILE = "map.png"
SUMMARY_FILE = "scout.json"
ZONES_FILE = "zones.geojson"
PRESCRIPTION_FILE = "prescription.geojson"
OUTPUT_FILES = (GEOTIFF_FILE, KMZ_FILE, PREVIEW_FILE, SUMMARY_FILE, ZONES_FILE, PRESCRIPTION_FILE)

SUMMARY_VERSION = 1
ZONING_BLOCK_CELLS = 768
MOSAIC_PX_PER_CELL = 4
MAX_OUT_OF_DISTRIBUTION_FRACTION = 0.2  # A larger fraction of the area gives a warning.
BASE_ZONE_COLOURS: dict[str, BgrColour] = {
    BASE_ZONE_NAMES[CROP]: (255, 255, 0),
    BASE_ZONE_NAMES[OUT_OF_DISTRIBUTION]: (200, 0, 200),
}


class SurveySummary(TypedDict):
    """The content of scout.json."""

    version: int
    flight: str
    frames_used: int
    mosaic_ha: float
    profile: NotRequired[str]  # This and the next two keys are the provenance, as in a flight record.
    model: NotRequired[dict[str, str]]
    grader: NotRequired[dict[str, str | int | None] | None]
    area_ha: NotRequired[dict[str, float]]  # By zone name.
    rate_l_ha: NotRequired[dict[str, float]]
    litres: NotRequired[float]
    warnings: list[str]
    assumptions: list[str]


@dataclass(frozen=True)
class SurveyOptions:
    output_directory: Path
    perception: Perception | None = None  # Without it, only the mosaic is written.
    rates: GradeRates | None = None  # Without them, no prescription is written.
    overwrite: bool = False


class SurveyZones(NamedTuple):
    names: tuple[str, ...]  # By class index.
    features: list[Feature]
    area_ha: dict[str, float]
    overview: OverviewImage  # Of the class indices.


def run_survey(
    open_flight: Callable[[], SurveyFlight], options: SurveyOptions, report_progress: ProgressCallback
) -> SurveySummary:
    """`open_flight` is called after the options are validated, because synchronizing a video is slow."""
    perception = options.perception
    with (
        # A job may refer to an earlier prescription, so it is not removed as stale.
        staged_output_directory(
            options.output_directory, OUTPUT_FILES, options.overwrite, retained_names=[PRESCRIPTION_FILE]
        ) as directory,
        tempfile.TemporaryFile(dir=directory) as spill_file,  # /tmp may be a RAM disk.
    ):
        accumulator = None
        if perception:
            accumulator = CellAccumulator(_validate_models(perception, options.rates), perception.grader, spill_file)
        flight = open_flight()
        cell_size_m = accumulator.model.cell_size_m if accumulator else DEFAULT_CELL_SIZE_M
        mosaic = FlightMosaic(MOSAIC_PX_PER_CELL, spill_file, cell_size_m=cell_size_m)
        extent = mosaic.add_flight(flight, report_progress, accumulator.add_view if accumulator else None)
        write_mosaic_geotiff(directory / GEOTIFF_FILE, mosaic, extent, flight.origin)
        overview_bgra = write_kmz(directory / KMZ_FILE, mosaic, extent, flight.origin)

        summary = SurveySummary(
            version=SUMMARY_VERSION,
            flight=flight.name,
            frames_used=flight.keyframe_count,
            mosaic_ha=round(mosaic.covered_cell_count * cell_size_m**2 / 1e4, 4),
            warnings=flight.warnings,
            assumptions=flight.assumptions,
        )
        zones = None
        if perception and accumulator:
            summary.update(cast(SurveySummary, perception.provenance))
            zones = _extract_zones(accumulator, extent, flight.origin)
            write_geojson(directory / ZONES_FILE, zones.features)
            summary["area_ha"] = zones.area_ha
            summary["warnings"] += _collect_warnings(zones)
        if zones and options.rates:
            rate_by_zone = {name: options.rates.get_rate_l_ha(name) for name in zones.names[CROP:]}
            _write_prescription(directory / PRESCRIPTION_FILE, zones.features, rate_by_zone)
            summary["rate_l_ha"] = rate_by_zone
            summary["litres"] = round(sum(zones.area_ha[name] * rate for name, rate in rate_by_zone.items()), 2)
        _write_preview(directory / PREVIEW_FILE, overview_bgra, extent, zones, options.rates)
        _write_summary(directory / SUMMARY_FILE, summary)
    return summary


def _validate_models(perception: Perception, rates: GradeRates | None) -> CellModel:
    """Return the spray model, after checking that it, the grader and `rates` can produce a map together."""
    if isinstance(perception.model, FrameClassifier):
        raise InputError("A paper model classifies whole frames, so it cannot produce a map. Pass a field model.")
    grade_labels = [label.casefold() for label in perception.grader.labels] if perception.grader else []
    if rates:
        unknown_labels = [label for label in rates.rate_by_label if label not in (DEFAULT_LABEL, *grade_labels)]
        if unknown_labels:
            hint = (
                f"The grader's labels are {format_names(grade_labels)}"
                if grade_labels
                else "Pass --grader, or one rate"
            )
            raise InputError(f"--rates names {format_names(unknown_labels)}, which is not a grade. {hint}.")
    reserved_labels = set(grade_labels) & set(BASE_ZONE_NAMES)
    if reserved_labels:
        raise InputError(
            f"The grader has the label {format_names(reserved_labels)}, which is reserved for a zone. "
            "Pass a nitrogen grader."
        )
    return perception.model


def _extract_zones(accumulator: CellAccumulator, extent: LocalGrid, origin: LocalFrame) -> SurveyZones:
    names = (*BASE_ZONE_NAMES, *accumulator.grade_labels)
    overview = OverviewImage(extent, MOSAIC_PX_PER_CELL, channel_count=1, fill_value=NO_DATA_CLASS)
    features = []
    cell_counts = np.zeros(NO_DATA_CLASS + 1)
    for block in filter(accumulator.tiles.has_data, split_grid(extent, ZONING_BLOCK_CELLS)):
        classes = classify_block(accumulator, block)
        features += build_zone_features(block.to_lat_lon_grid(origin), classes, names)
        cell_counts += np.bincount(classes.ravel(), minlength=len(cell_counts))
        overview.paste_block(block, classes, cv2.INTER_NEAREST_EXACT)
    if not features:
        raise InputError(
            f"No ground is in two frames at {extent.cell_size_m * 100:g} cm per pixel or finer, so none can be "
            "classified. Fly lower or with more overlap, or omit --model to write only the mosaic."
        )
    cell_area_ha = extent.cell_size_m**2 / 1e4
    area_ha = {name: round(float(cell_counts[index]) * cell_area_ha, 4) for index, name in enumerate(names)}
    return SurveyZones(names, features, area_ha, overview)


def _write_prescription(path: Path, zone_features: Sequence[Feature], rate_by_zone: dict[str, float]) -> None:
    """Write the zones that have a rate. The others are omitted, so they are not sprayed."""
    features = []
    for feature in zone_features:
        grade = feature.properties["grade"]
        if grade in rate_by_zone:
            features.append(Feature(feature.geometry, {"grade": grade, "rate_l_ha": rate_by_zone[grade]}))
    write_geojson(path, features)


def _collect_warnings(zones: SurveyZones) -> list[str]:
    warnings = []
    if not any(zones.area_ha[name] for name in zones.names[CROP:]):
        warnings.append("No crop was found.")
    total_ha = sum(zones.area_ha.values())
    unfamiliar_fraction = zones.area_ha[zones.names[OUT_OF_DISTRIBUTION]] / total_ha if total_ha else 0
    if unfamiliar_fraction > MAX_OUT_OF_DISTRIBUTION_FRACTION:
        warnings.append(
            f"{unfamiliar_fraction:.0%} of the ground is unlike the model's training data. "
            "Run `sprayline learn` on this flight."
        )
    return warnings


def _write_preview(
    path: Path, overview_bgra: np.ndarray, extent: LocalGrid, zones: SurveyZones | None, rates: GradeRates | None
) -> None:
    """Write the overview, with each zone but non-crop blended 50% with its colour."""
    image = overview_bgra[..., :3].copy()
    legend = {}
    if zones:
        colours = BASE_ZONE_COLOURS | assign_grade_colours(zones.names[len(BASE_ZONE_NAMES) :])
        for class_index, name in enumerate(zones.names):
            mask = zones.overview.image[..., 0] == class_index
            if name in colours and mask.any():
                image[mask] = image[mask] // 2 + np.array(colours[name], np.uint8) // 2
                label = f"{name}: {rates.get_rate_l_ha(name):g} L/ha" if rates and class_index >= CROP else name
                legend[label] = colours[name]
    width_m = extent.shape[1] * extent.cell_size_m
    legend[f"no data. North is up; the map is {width_m:.0f} m wide"] = BLACK
    write_image_with_legend(path, image, legend)


def _write_summary(path: Path, summary: SurveySummary) -> None:
    """Write JSON with `warnings` and `assumptions` as the last keys."""
    ordered = dict(sorted(summary.items(), key=lambda item: item[0] in ("warnings", "assumptions")))
    path.write_text(json.dumps(ordered, indent=2) + "\n")
