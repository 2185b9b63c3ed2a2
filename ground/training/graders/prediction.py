"""Grading of images, and mapping of an orthomosaic's grade zones."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import final

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.output_files import select_new_directory, staged_output_directory
from ground.datasets.classification import DatasetMetadata, read_bgr_image
from ground.datasets.radiometry import Radiometry
from ground.geo.boundary import read_boundary
from ground.geo.prescription_files import PRESCRIPTION_FILES, ZoneRates
from ground.training.feedback import UserFeedback
from ground.training.graders.evaluation import load_any_grader
from ground.training.graders.feature_models import FeatureGrader, load_feature_grader
from ground.training.image_outputs import stage_optional_outputs, write_records_csv
from ground.training.options import PredictOptions
from ground.training.results import SIMULATOR_SOURCE
from ground.training.zones import build_layout_options, is_mostly_unknown, parse_label_rates
from ground.trials import zone_map
from ground.trials.colour_correction import (
    apply_colour_gains,
    compute_grey_card_gains,
    compute_reference_strip_gains,
    get_target_leaf_colour,
    list_image_paths,
)
from ground.trials.index_layers import IndexLayer, open_index_layers
from ground.trials.orthomosaic import Orthomosaic, open_optional_mosaic
from ground.trials.plot_grades import PLOT_GRADES_FILE, write_plot_grades
from ground.trials.scale_resolution import BandOptions
from models.grading.grader import Grader

GRADES_NAME = "grades.csv"
MIN_IMAGES_FOR_PROGRESS = 100


class ImageGrade(TypedDict):
    file: str
    grade: str
    confidence: float


@final
class ImageGradesSummary(TypedDict):
    pictures: list[ImageGrade]
    gains_rgb: list[float] | None


@final
class GradeMapSummary(zone_map.ZoneMapSummary):
    files: list[str]
    gains_rgb: list[float] | None


def run_grader_prediction(options: PredictOptions, feedback: UserFeedback) -> ImageGradesSummary | GradeMapSummary:
    """Map the input if it is a georeferenced TIFF, and otherwise grade each image."""
    if options.grey_card_path and options.reference_path:
        raise InputError("--grey-card and --reference both correct the lighting. Pass only one.")
    if options.reference_target_path and not options.reference_path:
        raise InputError("--like needs --reference. Pass both, or neither.")
    feature_grader = load_feature_grader(options.model_path, options.backend)
    grader = feature_grader or load_any_grader(options.model_path, options.backend).grader
    rates = parse_label_rates(options, grader.labels)
    band_options = BandOptions(
        options.band_names, options.white_level, options.reflectance_scale, Radiometry.from_manifest(grader.info)
    )
    summary: ImageGradesSummary | GradeMapSummary
    with ExitStack() as stack:
        mosaic = open_optional_mosaic(options.input_path, band_options, stack)
        if mosaic:
            _validate_white_is_known(mosaic, band_options, options.model_path)
            if mosaic.scale_note:
                feedback.log(mosaic.scale_note)
            mosaic.gains_bgr = _estimate_gains(options, grader, mosaic)
            layers = open_index_layers(options.layer_options or [], mosaic, stack, options.layer_scale)
            summary = _map_grades(mosaic, _build_square_grader(grader, mosaic, layers), rates, options, feedback)
        else:
            summary = _grade_images(grader, band_options, options, feedback)
    if grader.trained_on == SIMULATOR_SOURCE:
        feedback.log("Warning: this grader was trained only on the simulator. Its grades of real crop are not valid.")
    return summary


def _validate_white_is_known(mosaic: Orthomosaic, band_options: BandOptions, model_path: Path) -> None:
    """Brightness is part of a grade, and reflectance has no standard conversion to 8-bit colour."""
    scale = mosaic.band_scale
    if (
        scale.radiometry.is_reflectance
        and "nir" in scale.band_indices
        and not (band_options.expected or band_options.white)
    ):
        raise InputError(
            f"Model {model_path} stores no white level for the reflectance in {mosaic.path}. "
            "Pass the stored value that was white in its training images as --white, "
            "or train on a dataset from `sprayline plots`, which stores it."
        )


def _estimate_gains(
    options: PredictOptions, grader: Grader | FeatureGrader, mosaic: Orthomosaic | None
) -> np.ndarray | None:
    """Return the BGR gains that correct the lighting, or None if no correction was requested."""
    if options.grey_card_path:
        return compute_grey_card_gains(options.grey_card_path, options.card_level, mosaic)
    if options.reference_path:
        radiometry = Radiometry.from_manifest(grader.info)
        if isinstance(grader, FeatureGrader) or (radiometry and radiometry.false_colour):
            raise InputError("--reference applies only to a network of colour images. Pass --grey-card instead.")
        target_bgr = get_target_leaf_colour(options.model_path, grader, options.reference_target_path)
        return compute_reference_strip_gains(options.reference_path, target_bgr, grader, mosaic)
    return None


def _build_square_grader(
    grader: Grader | FeatureGrader, mosaic: Orthomosaic, layers: dict[str, IndexLayer]
) -> zone_map.SquareGrader:
    classify_square: zone_map.SquareClassifier
    if isinstance(grader, FeatureGrader):
        classify_square = partial(grader.classify_square, mosaic, layers)
    elif layers:
        raise InputError("--layer applies only to a classifier from `sprayline features`. Remove it.")
    else:
        classify_square = partial(_classify_with_network, grader)
    return zone_map.SquareGrader(grader.labels, grader.footprint_m, grader.size_px, classify_square)


def _classify_with_network(grader: Grader, image: np.ndarray, _square: shapely.Polygon) -> tuple[str, float]:
    return grader.predict_label(image)


def _to_rgb_list(gains_bgr: np.ndarray | None) -> list[float] | None:
    return None if gains_bgr is None else [float(gain) for gain in gains_bgr[::-1]]


def _map_grades(
    mosaic: Orthomosaic,
    grader: zone_map.SquareGrader,
    rates: ZoneRates | None,
    options: PredictOptions,
    feedback: UserFeedback,
) -> GradeMapSummary:
    plots = build_layout_options(options).resolve_plots(mosaic)
    boundary = _read_field_area(options.boundary_path, mosaic, feedback) if options.boundary_path else None
    output_directory = options.output_directory or select_new_directory(None, "zones")
    names = [*zone_map.OUTPUT_FILES, *([PLOT_GRADES_FILE] if plots else [])]
    with staged_output_directory(
        output_directory, names, options.overwrite, retained_names=PRESCRIPTION_FILES
    ) as staging_directory:
        with feedback.track_progress("Grading", "squares") as report_progress:
            zones = zone_map.grade_mosaic(mosaic, grader, boundary, report_progress)
        if plots:
            write_plot_grades(staging_directory / PLOT_GRADES_FILE, mosaic, grader, plots, options.inset_m or 0)
        zones.write_files(staging_directory, rates)
        files = [str(output_directory / name) for name in names if (staging_directory / name).exists()]
    zone_summary = zones.build_summary(rates)
    if is_mostly_unknown(zone_summary):
        feedback.log(
            "Warning: most of the mosaic is unlike the grader's training images. "
            "If it shows the same crop, pass --reference or --grey-card."
        )
    return {**zone_summary, "files": files, "gains_rgb": _to_rgb_list(mosaic.gains_bgr)}


def _read_field_area(path: Path, mosaic: Orthomosaic, feedback: UserFeedback) -> BaseGeometry:
    boundary = read_boundary(path)
    for note in boundary.notes:
        feedback.log(note)
    if not boundary.field.intersects(mosaic.outline):
        raise InputError(f"--boundary {path} does not overlap {mosaic.path}. Pass the boundary of the same field.")
    return boundary.field.difference(shapely.union_all(boundary.exclusions))


def _grade_images(
    grader: Grader | FeatureGrader, band_options: BandOptions, options: PredictOptions, feedback: UserFeedback
) -> ImageGradesSummary:
    mosaic_options: list[object] = [
        options.rates,
        options.boundary_path,
        options.layer_options,
        options.polygons_path,
        options.grid,
    ]
    if isinstance(grader, Grader):
        mosaic_options += [options.bands, options.white_level, options.reflectance_scale]
    if any(mosaic_options):
        raise InputError(
            f"{options.input_path} is not a georeferenced TIFF. Remove --rates, --bands and --white, "
            "and the other options for a mosaic."
        )
    gains_bgr = _estimate_gains(options, grader, None)
    paths = list_image_paths(options.input_path)
    if isinstance(grader, FeatureGrader):
        predictions = grader.classify_files(paths, band_options, gains_bgr)
    else:
        images = (apply_colour_gains(read_bgr_image(path, DatasetMetadata()), gains_bgr) for path in paths)
        predictions = (grader.predict_label(image) for image in images)
    grades = []
    with (
        stage_optional_outputs(options, [GRADES_NAME]) as staging_directory,
        feedback.track_progress("Grading", "images") as report_progress,
    ):
        for path, (label, confidence) in zip(paths, predictions, strict=True):
            grades.append(ImageGrade(file=str(path), grade=label, confidence=confidence))
            if len(paths) > MIN_IMAGES_FOR_PROGRESS:
                report_progress(len(grades), len(paths))
        if staging_directory:
            write_records_csv(staging_directory / GRADES_NAME, grades)
    return ImageGradesSummary(pictures=grades, gains_rgb=_to_rgb_list(gains_bgr))
