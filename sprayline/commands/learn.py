"""The `learn` command."""

import json
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from sprayline import label_options
from sprayline.commands.plots import BandsOption, WhiteOption
from sprayline.commands.scout import FirstFrameAtOption, FixedCameraOption, FlightRigOption, HeightOption, LogOption
from sprayline.console import print_confusion, print_message, show_progress
from sprayline.options import JsonOption, OverwriteOption, Profile

if TYPE_CHECKING:
    from ground.learning.pipeline import LearnSummary


class LandType(str, Enum):
    cropland = "cropland"
    orchard = "orchard"


class Preset(str, Enum):
    fallow = "fallow"


def run_learn(
    output_path: Annotated[Path, Option("--out", help="The model file to write.")],
    source_paths: Annotated[
        list[Path] | None,
        Argument(
            metavar="scouted",
            help="A directory of labelled images, of class directories, or of one video per class. "
            "With --times, a video. With areas, a GeoTIFF or a flight as for `scout`.",
        ),
    ] = None,
    gsd_m: label_options.GsdOption = None,
    trust_gsd: label_options.TrustGsdOption = False,
    spot: Annotated[
        bool, Option("--spot", help="Make a spot model, which opens a nozzle for any target in its swath.")
    ] = False,
    preset: Annotated[
        Preset | None,
        Option(case_sensitive=False, help="A spot model that needs no images. fallow sprays green plants on soil."),
    ] = None,
    min_size_m: Annotated[
        float | None, Option("--min-size", metavar="METRES", help="Spot: the smallest target to spray (default 0.08).")
    ] = None,
    lead_m: Annotated[
        float | None, Option("--lead", metavar="METRES", help="Spot: start this far before a target (default 0.15).")
    ] = None,
    trail_m: Annotated[
        float | None, Option("--trail", metavar="METRES", help="Spot: stop this far after a target (default 0.15).")
    ] = None,
    sensitivity: Annotated[
        float | None, Option(help="From 0 to 1 (default 0.5). Higher misses less, and sprays more of the other ground.")
    ] = None,
    profile: Annotated[
        Profile,
        Option(case_sensitive=False, help="field classifies 0.4 m cells of ground; paper classifies whole frames."),
    ] = Profile.field,
    land: Annotated[
        LandType | None,
        Option(case_sensitive=False, help="Paper profile: cropland (flown at 5 m, the default) or orchard (15 m)."),
    ] = None,
    stride: Annotated[
        int, Option(min=1, max=120, help="Use every Nth frame. In flight, the field profile uses more if necessary.")
    ] = 20,
    frame_size_px: Annotated[
        int | None,
        Option("--size", min=2, max=32, help="Paper profile: the side of a downsampled frame in pixels (default 8)."),
    ] = None,
    window: Annotated[int, Option(min=2, max=16, help="The number of views that one decision uses.")] = 4,
    skip: Annotated[
        list[str] | None, Option(metavar="CLASS:FROM-TO", help="A range of seconds to ignore in a class's video.")
    ] = None,
    times: Annotated[Path | None, Option(help="A table of the video's time ranges: start, end and label.")] = None,
    areas: Annotated[Path | None, Option(help="Polygons on a map, labelled by name or attribute.")] = None,
    spray_areas: Annotated[Path | None, Option(help="Polygons on a map, all of them spray.")] = None,
    non_spray_areas: Annotated[Path | None, Option(help="Polygons on a map, all of them non-spray.")] = None,
    spray: label_options.SprayLabelsOption = None,
    non_spray: label_options.NonSprayLabelsOption = None,
    unsure: label_options.UnsureLabelsOption = None,
    rest_is_non_spray: label_options.RestIsNonSprayOption = False,
    log: LogOption = None,
    first_frame_at: FirstFrameAtOption = None,
    config: FlightRigOption = None,
    height: HeightOption = None,
    fixed_camera: FixedCameraOption = False,
    bands: BandsOption = "",
    white: WhiteOption = None,
    overwrite: OverwriteOption = False,
    as_json: JsonOption = False,
) -> None:
    """Learn what to spray from scouted ground. A model that cannot separate the two classes is not saved."""
    from ground.learning.image_scale import ImageScale
    from ground.learning.label_map import SprayLabelMap
    from ground.learning.model_settings import ModelSettings
    from ground.learning.options import LearnOptions
    from ground.learning.pipeline import build_learn_summary, get_preview_path, learn_classifier

    options = LearnOptions(
        source_paths=source_paths or [],
        preset=preset.value if preset else None,
        profile=profile.value,
        stride=stride,
        window=window,
        scale=ImageScale(gsd_m, trust_gsd),
        settings=ModelSettings.from_options(spot or preset is not None, min_size_m, lead_m, trail_m, sensitivity),
        land=land.value if land else None,
        frame_size_px=frame_size_px,
        skip_texts=skip or [],
        label_map=SprayLabelMap.from_options(spray or [], non_spray or [], unsure or [], rest_is_non_spray),
        times_path=times,
        areas_path=areas,
        spray_areas_path=spray_areas,
        non_spray_areas_path=non_spray_areas,
        log_path=log,
        rig_path=config,
        first_frame_boot_s=first_frame_at,
        height_m=height,
        fixed_camera=fixed_camera,
        band_names=bands.split(",") if bands else [],
        white_level=white,
    )
    with show_progress("Mapping" if options.area_paths else "Learning") as report_progress:
        result = learn_classifier(options, output_path, overwrite, report_progress)
    for message in result.messages:
        print_message(message)
    summary = build_learn_summary(result)
    if as_json:
        print(json.dumps(summary))
    else:
        _print_scores(summary)
        print(f"Wrote {output_path}")
        if result.preview.has_samples and not options.paper_settings:
            print(f"Check the preview: {get_preview_path(output_path)}")


def _print_scores(summary: "LearnSummary") -> None:
    if summary["frames_left_out"]:
        print(f"Excluded {summary['frames_left_out']} frames: takeoff, landing, blank or skipped.")
    if summary["accuracy"] is None:
        return
    if summary["profile"] == Profile.field:
        print("Held-out cells of ground:")
    else:
        print("Offline test on the last half, in windows of one class (a flight mixes them):")
    print_confusion(summary)
