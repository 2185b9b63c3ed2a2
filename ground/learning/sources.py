"""Fitting from each source of labels: a directory, a table of times, or map areas. Each imports only what it needs."""

import math
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from edge.common.errors import InputError
from edge.common.video import VIDEO_SUFFIXES, open_video
from ground.geo.geotiff import GEOTIFF_SUFFIXES, open_geotiff
from ground.learning.discovery import ScoutingInputs, find_scouting_inputs
from ground.learning.image_scale import describe_metadata_scales
from ground.learning.label_map import SprayLabelMap
from ground.learning.options import LearnOptions, parse_skipped_ranges
from ground.learning.preview import TrainingPreview
from ground.learning.training_set import Folds, ScoutingTrainingSet
from models.fit.cell_classifier import fit_cell_classifier
from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE
from models.spray.cell_features import CELL_SIZE_M
from models.spray.fallow_preset import FallowPreset
from models.spray.serialization import SprayClassifier

INTEGER_SECONDS_WARNING = "Warning: whole seconds locate an edge only to a few metres. Use tenths of a second."


@dataclass(frozen=True)
class LearnResult:
    model: SprayClassifier
    excluded_frame_count: int = 0
    messages: list[str] = field(default_factory=list)  # warnings and assumptions, for stderr
    preview: TrainingPreview = field(default_factory=TrainingPreview)


def build_preset(options: LearnOptions) -> LearnResult:
    preset = FallowPreset(options.stride, options.window)
    return LearnResult(options.settings.apply_to_model(preset, preset.cell_size_m))


def fit_from_directory(options: LearnOptions) -> LearnResult:
    skipped_ranges_s = parse_skipped_ranges(options.skip_texts)
    directory, *other_paths = options.source_paths
    is_footage = directory.is_file() and directory.suffix.lower() in (*VIDEO_SUFFIXES, *GEOTIFF_SUFFIXES, ".mcap")
    if other_paths or is_footage:
        raise InputError(
            f"{directory} is not a single directory. Pass one directory, or pass labels with --times or --areas."
        )
    inputs = find_scouting_inputs(directory, options.label_map)
    if options.label_map != SprayLabelMap() and not inputs.labelled_images:
        raise InputError(
            f"{directory} contains no label file. Omit --spray, --non-spray, --unsure and --rest-is-non-spray."
        )
    training_set = ScoutingTrainingSet(inputs, options.scale.stated_gsd_m, skipped_ranges_s, options.scale.is_trusted)
    model: SprayClassifier
    if options.paper_settings:
        model = training_set.fit_frame_classifier(options.paper_settings)
    else:
        model = training_set.fit_cell_classifier(options.stride, options.window, options.settings)
    messages = []
    if training_set.gsds_m and options.scale.stated_gsd_m is None:
        messages.append(describe_metadata_scales(training_set.gsds_m.values()))
    if ignored_paths := inputs.ignored_paths:
        messages.append(f"Ignored {len(ignored_paths)} files with no mask or class, such as {ignored_paths[0]}.")
    return LearnResult(model, training_set.excluded_frame_count, messages, training_set.preview)


def fit_from_time_ranges(options: LearnOptions, times_path: Path) -> LearnResult:
    from ground.learning.time_ranges import TimeRanges
    from ground.learning.video_sampling import sample_video_folds

    time_ranges = TimeRanges(times_path, options.label_map)
    video = open_video(*options.source_paths)
    time_ranges.validate_duration(video.header_duration_s or math.inf)
    messages = [f"Read {time_ranges.source}."]
    if options.paper_settings is None:
        preview = TrainingPreview()
        folds, excluded_count = sample_video_folds(
            video, time_ranges, options.scale.require_stated_gsd_m(), options.stride, preview
        )
        messages += [INTEGER_SECONDS_WARNING] if time_ranges.has_only_integer_seconds else []
        return LearnResult(_fit_folds(folds, options, CELL_SIZE_M), excluded_count, messages, preview)

    if len(video.parts) > 1:
        raise InputError("With --times, the paper profile needs the video in one file. Join its parts.")
    skipped_ranges_s = {
        NON_SPRAY: time_ranges.get_spans_s(SPRAY, UNSURE),
        SPRAY: time_ranges.get_spans_s(NON_SPRAY, UNSURE),
    }
    training_set = ScoutingTrainingSet(
        ScoutingInputs(video_paths=([video.path], [video.path])), options.scale.stated_gsd_m, skipped_ranges_s
    )
    model = training_set.fit_frame_classifier(options.paper_settings)
    # The video is read once per class, so every sampled frame is also counted as skipped by the other class.
    sampled_frame_count = math.ceil(video.header_frame_count / options.stride)
    return LearnResult(model, max(training_set.excluded_frame_count - sampled_frame_count, 0), messages)


def fit_from_map_areas(options: LearnOptions, progress: Callable[[int, int], None]) -> LearnResult:
    from ground.footage.loader import FootageSources
    from ground.learning.map_areas import read_areas
    from ground.learning.map_sampling import build_flight_imagery, build_mosaic_imagery, sample_map_folds
    from ground.learning.rasterize import LabelRasterizer
    from ground.survey.flight import open_flight

    areas = []
    for default_label, path in options.area_paths.items():
        areas += read_areas(path, options.label_map, default_label)
    rasterizer = LabelRasterizer(areas, options.label_map.background_label)
    paths = options.source_paths
    messages = []
    preview = TrainingPreview()
    with ExitStack() as stack:
        if paths[0].suffix.lower() not in GEOTIFF_SUFFIXES:
            sources = FootageSources(
                paths, options.log_path, options.first_frame_boot_s, options.height_m, options.fixed_camera
            )
            flight = open_flight(sources, options.rig_path)
            cell_size_m = options.settings.select_cell_size_m(gsd_m=0)  # the mosaic takes the resolution of the cells
            spill_file = stack.enter_context(tempfile.TemporaryFile())
            imagery = build_flight_imagery(flight, rasterizer, cell_size_m, spill_file, progress)
            messages = [*flight.assumptions, *(f"Warning: {warning}" for warning in flight.warnings)]
        elif options.has_flight_options or len(paths) > 1:
            raise InputError("A GeoTIFF is already georeferenced. Pass one file, without a log or a rig.")
        else:
            from ground.trials.orthomosaic import Orthomosaic
            from ground.trials.scale_resolution import BandOptions

            band_options = BandOptions(options.band_names, options.white_level, is_colour_only=True)
            mosaic = Orthomosaic(paths[0], stack.enter_context(open_geotiff(paths[0])), band_options)
            imagery = build_mosaic_imagery(mosaic, options.settings)
            messages = [mosaic.scale_note] if mosaic.scale_note else []
        folds = sample_map_folds(imagery, rasterizer, preview, options.settings.spot is not None)
    return LearnResult(_fit_folds(folds, options, imagery.extent.cell_size_m), messages=messages, preview=preview)


def _fit_folds(folds: Folds, options: LearnOptions, cell_size_m: float) -> SprayClassifier:
    return options.settings.apply_to_model(fit_cell_classifier(folds, options.stride, options.window), cell_size_m)
