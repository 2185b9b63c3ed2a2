"""Segmentation of images, and mapping of an orthomosaic's stress zones and plot ratios."""

from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import final

import cv2
import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.output_files import select_new_directory, staged_output_directory
from ground.datasets.classification import DatasetMetadata, read_bgr_image
from ground.geo.geotiff import open_geotiff
from ground.geo.map_files import format_names
from ground.geo.prescription_files import PRESCRIPTION_FILES, ZoneRates
from ground.geo.raster import Raster
from ground.tables.table import write_csv
from ground.training.feedback import UserFeedback
from ground.training.image_outputs import stage_optional_outputs, write_records_csv
from ground.training.options import PredictOptions
from ground.training.results import SIMULATOR_SOURCE
from ground.training.segmenters.evaluation import load_any_segmenter, parse_stress_thresholds
from ground.training.zones import build_layout_options, is_mostly_unknown, parse_label_rates
from ground.trials import stress_map, zone_map
from ground.trials.colour_correction import apply_colour_gains, compute_grey_card_gains, list_image_paths
from ground.trials.layout import Plot
from ground.trials.orthomosaic import Orthomosaic, open_if_georeferenced
from models.evaluation.mask_dataset import to_uint8_mask
from models.grading.grader import UNKNOWN
from models.segmentation.segmenter import Segmenter
from models.segmentation.stress import STRESS_LABELS, StressThresholds

MASK_NAME = "mask.tif"
PLOTS_NAME = "plots.csv"
RATIOS_NAME = "ratios.csv"
DEFAULT_SQUARE_M = 2.0


class ImageStress(TypedDict):
    file: str
    ratio: float  # the target's fraction of the pixels
    stress: str


@final
class ImageStressSummary(TypedDict):
    pictures: list[ImageStress]
    files: list[str]


@final
class StressMapSummary(zone_map.ZoneMapSummary):
    plots: dict[str, float | None]  # the ratio by plot name; None if the mosaic does not cover the plot
    files: list[str]


def run_segmenter_prediction(options: PredictOptions, feedback: UserFeedback) -> ImageStressSummary | StressMapSummary:
    """Map the input if it is a georeferenced TIFF, and otherwise segment each image."""
    layout = build_layout_options(options)
    rates = parse_label_rates(options, STRESS_LABELS)
    segmenter = load_any_segmenter(options.model_path, options.backend)
    if options.stress_thresholds is None:
        thresholds = StressThresholds.from_segmenter(segmenter)
    else:
        thresholds = parse_stress_thresholds(options.stress_thresholds)
    predictor = _StressPredictor(segmenter, thresholds, options, feedback)
    mosaic_options = (options.rates, options.bands, options.white_level, options.square_m, options.inset_m)
    summary: ImageStressSummary | StressMapSummary
    with ExitStack() as stack:
        mosaic = open_if_georeferenced(options.input_path, options.band_names, options.white_level, stack)
        if not mosaic and (options.polygons_path or options.grid or any(mosaic_options)):
            raise InputError(
                f"{options.input_path} is not a georeferenced TIFF, so it has no plots or zones. Pass an orthomosaic."
            )
        gains_bgr = (
            compute_grey_card_gains(options.grey_card_path, options.card_level, mosaic)
            if options.grey_card_path
            else None
        )
        if mosaic:
            mosaic.gains_bgr = gains_bgr
            summary = predictor.map_mosaic(mosaic, layout.resolve_plots(mosaic), rates)
        else:
            summary = predictor.segment_images(gains_bgr)
    if segmenter.trained_on == SIMULATOR_SOURCE:
        feedback.log("Warning: this segmenter was trained only on the simulator. Its masks of real crop are not valid.")
    return summary


@dataclass(frozen=True)
class _StressPredictor:
    segmenter: Segmenter
    thresholds: StressThresholds
    options: PredictOptions
    feedback: UserFeedback

    def map_mosaic(self, mosaic: Orthomosaic, plots: list[Plot], rates: ZoneRates | None) -> StressMapSummary:
        square_m = self.options.square_m or DEFAULT_SQUARE_M
        inset_m = self.options.inset_m or 0.0
        stress_map.validate_inputs(mosaic, self.segmenter, square_m, plots, inset_m)
        output_directory = self.options.output_directory or select_new_directory(None, "stress")
        names = (MASK_NAME, *zone_map.OUTPUT_FILES, PLOTS_NAME)
        with staged_output_directory(
            output_directory, names, self.options.overwrite, retained_names=PRESCRIPTION_FILES
        ) as staging_directory:
            mask_path = staging_directory / MASK_NAME
            with self.feedback.track_progress("Segmenting", "blocks") as report_progress:
                stress_map.write_mask(mosaic, self.segmenter, mask_path, report_progress)
            with open_geotiff(mask_path) as tiff, self.feedback.track_progress("Mapping", "squares") as report_progress:
                mask = Raster(mask_path, tiff)
                zones = stress_map.build_stress_map(
                    mosaic, mask, self.segmenter, self.thresholds, square_m, report_progress
                )
                ratios = stress_map.compute_plot_ratios(mask, plots, inset_m)
            stress_map.draw_plots(zones.preview, plots)
            zones.write_files(staging_directory, rates)
            if plots:
                rows = [(plot.name, *(plot.grid_position or ("", "")), ratio) for plot, ratio in ratios.items()]
                write_csv(staging_directory / PLOTS_NAME, ("plot", "row", "column", "ratio"), rows)
            files = [str(output_directory / name) for name in names if (staging_directory / name).exists()]
        zone_summary = zones.build_summary(rates)
        summary: StressMapSummary = {
            **zone_summary,
            "plots": {plot.name: ratio for plot, ratio in ratios.items()},
            "files": files,
        }
        if mosaic.scale_note:
            self.feedback.log(mosaic.scale_note)
        self._log_map_warnings(summary)
        return summary

    def segment_images(self, gains_bgr: np.ndarray | None) -> ImageStressSummary:
        output_directory = self.options.output_directory
        mask_names = _assign_mask_names(self.options.input_path, output_directory)
        results = []
        with (
            stage_optional_outputs(self.options, [RATIOS_NAME, *mask_names.values()]) as staging_directory,
            self.feedback.track_progress("Segmenting", "images") as report_progress,
        ):
            for path, mask_name in mask_names.items():
                image = apply_colour_gains(read_bgr_image(path, DatasetMetadata()), gains_bgr)
                mask = self.segmenter.predict_mask(image)
                ratio = float(np.count_nonzero(mask) / mask.size)
                label = self.thresholds.classify_ratio(ratio) if self.segmenter.is_in_distribution(image) else UNKNOWN
                results.append(ImageStress(file=str(path), ratio=ratio, stress=label))
                if staging_directory:
                    (staging_directory / mask_name).write_bytes(cv2.imencode(".png", to_uint8_mask(mask))[1].tobytes())
                report_progress(len(results), len(mask_names))
            if staging_directory:
                write_records_csv(staging_directory / RATIOS_NAME, results)
        return ImageStressSummary(pictures=results, files=[str(output_directory)] if output_directory else [])

    def _log_map_warnings(self, summary: StressMapSummary) -> None:
        log = self.feedback.log
        if not self.segmenter.gsd_m:
            log("Warning: the segmenter's dataset had no gsd_m, so the mosaic was segmented at its own resolution.")
        if is_mostly_unknown(summary):
            log("Warning: most of the mosaic is unlike the training images. The mask and the ratios are unreliable.")
        uncovered_plots = [name for name, ratio in summary["plots"].items() if ratio is None]
        if uncovered_plots:
            log(
                "Warning: plots that the mosaic's data does not fully cover have no ratio: "
                f"{format_names(uncovered_plots)}."
            )


def _assign_mask_names(input_path: Path, output_directory: Path | None) -> dict[Path, str]:
    """Return a mask's file name for each input image. Masks of an earlier run into `output_directory` are not inputs.

    A name includes the image's suffix, so that a.jpg and a.png do not share a mask.
    """
    names = {}
    for path in list_image_paths(input_path):
        flattened_path = "__".join(path.relative_to(input_path).parts) or path.name
        names[path] = f"{flattened_path}.mask.png"
    if output_directory is None:
        return names
    mask_paths = {(output_directory / name).resolve() for name in names.values()}
    return {path: name for path, name in names.items() if path.resolve() not in mask_paths}
