"""The steps of `predict` for a cell model: a mask and an overlay of each image, or the spot map of an orthomosaic."""

from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, final

import numpy as np
from typing_extensions import TypedDict

from edge.common.errors import InputError
from edge.common.output_files import select_new_directory, staged_output_directory
from ground.datasets.images import IMAGE_SUFFIXES, list_files, read_image
from ground.geo.geotiff import GEOTIFF_SUFFIXES
from ground.learning.discovery import PREVIEW_SUFFIX
from ground.learning.image_scale import describe_metadata_scales
from ground.learning.label_files import MASK_SUFFIX, is_mask_name
from ground.learning.mask_files import MAX_OVERLAY_SIDE_PX, OVERLAY_SUFFIX, MaskOptions, write_mask_png, write_overlay
from ground.learning.score_grid import ImageSource, read_overview, score_image
from models.callbacks import LogCallback, ProgressCallback
from models.spray.cell_model import CellModel
from models.spray.frame_classifier import FrameClassifier
from models.spray.serialization import load_classifier

if TYPE_CHECKING:
    from ground.learning.spot_map import SpotMapSummary

MAX_UNKNOWN_FRACTION = 0.2  # a larger fraction gives a warning


class ImageMaskSummary(TypedDict):
    file: str
    gsd_m: float
    spray_fraction: float
    unknown_fraction: float


@final
class ImageMasksSummary(TypedDict):
    pictures: list[ImageMaskSummary]
    files: list[str]


def load_cell_model(path: Path) -> CellModel:
    model = load_classifier(path)
    if isinstance(model, FrameClassifier):
        raise InputError(f"{path} is a paper model, which classifies whole frames. Pass a field or spot model.")
    return model


def run_mask_prediction(
    model: CellModel, options: MaskOptions, log: LogCallback, report_progress: ProgressCallback
) -> "ImageMasksSummary | SpotMapSummary":
    """Map the input if it is a georeferenced TIFF, and otherwise write the mask of each image."""
    path = options.input_path
    if path.suffix.lower() in GEOTIFF_SUFFIXES:
        from ground.learning.spot_map import write_spot_map
        from ground.trials.orthomosaic import open_if_georeferenced

        with ExitStack() as stack:
            if mosaic := open_if_georeferenced(path, options.band_names, options.white_level, stack):
                if mosaic.scale_note:
                    log(mosaic.scale_note)
                map_summary = write_spot_map(model, mosaic, options, report_progress)
                _warn_if_unknown(map_summary["unknown_fraction"], log)
                return map_summary
    if options.band_names or any(value is not None for value in (options.rates, options.buffer_m, options.white_level)):
        raise InputError(
            f"{path} is not a georeferenced TIFF, so --rates, --buffer, --bands and --white do not apply. "
            "Pass an orthomosaic, or omit them."
        )
    summary = _write_image_masks(model, options, report_progress)
    if options.scale.stated_gsd_m is None:
        log(describe_metadata_scales(image["gsd_m"] for image in summary["pictures"]))
    _warn_if_unknown(float(np.mean([image["unknown_fraction"] for image in summary["pictures"]])), log)
    return summary


def _write_image_masks(model: CellModel, options: MaskOptions, report_progress: ProgressCallback) -> ImageMasksSummary:
    stems_by_path = _assign_output_stems(options.input_path)
    gsds_m = {path: options.scale.resolve_gsd_m(path) for path in stems_by_path}
    output_directory = options.output_directory or select_new_directory(None, "masks")
    names = [stem + suffix for stem in stems_by_path.values() for suffix in (MASK_SUFFIX, OVERLAY_SUFFIX)]
    summary = ImageMasksSummary(pictures=[], files=[str(output_directory / name) for name in names])
    with staged_output_directory(output_directory, names, options.overwrite) as staging_directory:
        for index, (path, stem) in enumerate(stems_by_path.items(), 1):
            image = read_image(path)
            source = ImageSource.from_image(str(path), image, gsds_m[path])
            grid = score_image(model, source)
            write_mask_png(staging_directory / f"{stem}{MASK_SUFFIX}", grid, image.shape)
            write_overlay(
                staging_directory / f"{stem}{OVERLAY_SUFFIX}", grid, read_overview(source, MAX_OVERLAY_SIDE_PX)
            )
            spray_fraction, unknown_fraction = grid.compute_fractions()
            summary["pictures"].append(
                ImageMaskSummary(
                    file=str(path),
                    gsd_m=round(gsds_m[path], 6),
                    spray_fraction=round(spray_fraction, 4),
                    unknown_fraction=round(unknown_fraction, 4),
                )
            )
            report_progress(index, len(stems_by_path))
    return summary


def _assign_output_stems(input_path: Path) -> dict[Path, str]:
    """Images that share a stem are named by their whole relative path instead."""
    if not input_path.exists():
        raise InputError(f"{input_path} does not exist. Check the path.")
    if not input_path.is_dir():
        return {input_path: input_path.stem}
    paths = [
        path
        for path in list_files(input_path)
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not (is_mask_name(path) or path.name.endswith((OVERLAY_SUFFIX, PREVIEW_SUFFIX)))
    ]
    if not paths:
        raise InputError(f"{input_path} contains no image. Pass an image, a directory of images or an orthomosaic.")
    stem_counts = Counter(path.stem.casefold() for path in paths)
    stems_by_path = {
        path: path.stem if stem_counts[path.stem.casefold()] == 1 else "-".join(path.relative_to(input_path).parts)
        for path in paths
    }
    stem, count = Counter(stems_by_path.values()).most_common(1)[0]
    if count > 1:
        raise InputError(f"Several images in {input_path} would be written as {stem}{MASK_SUFFIX}. Rename one.")
    return stems_by_path


def _warn_if_unknown(unknown_fraction: float, log: LogCallback) -> None:
    if unknown_fraction > MAX_UNKNOWN_FRACTION:
        log(
            f"Warning: {unknown_fraction:.0%} of the ground is unknown to the model, and would not be sprayed. "
            "Check the scale, or run `sprayline learn` with examples of this ground."
        )
