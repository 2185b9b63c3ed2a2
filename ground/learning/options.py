"""The options of `learn`, and the checks on their combinations."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from edge.common.errors import InputError
from ground.geo.geotiff import GEOTIFF_SUFFIXES
from ground.learning.image_scale import ImageScale
from ground.learning.label_map import SprayLabelMap, parse_class_name
from ground.learning.model_settings import ModelSettings
from ground.learning.training_set import SkippedRanges
from models.fit.cell_samples import NON_SPRAY, SPRAY
from models.fit.frame_classifier import PaperSettings

DEFAULT_STRIDE = 20
DEFAULT_WINDOW = 4
DEFAULT_LAND = "cropland"
DEFAULT_FRAME_SIZE_PX = 8
_SKIP_PATTERN = re.compile(r"(?P<class_name>.+):(?P<start>\d+(?:\.\d+)?)-(?P<end>\d+(?:\.\d+)?)")


@dataclass(frozen=True, kw_only=True)
class LearnOptions:
    """Construction raises `InputError` for an invalid value, or for an option that does not apply."""

    source_paths: Sequence[Path] = ()
    preset: str | None = None
    profile: str = "field"
    stride: int = DEFAULT_STRIDE
    window: int = DEFAULT_WINDOW
    scale: ImageScale = field(default_factory=ImageScale)
    settings: ModelSettings = field(default_factory=ModelSettings)
    land: str | None = None
    frame_size_px: int | None = None
    skip_texts: Sequence[str] = ()  # each is CLASS:FROM-TO
    label_map: SprayLabelMap = field(default_factory=SprayLabelMap)
    times_path: Path | None = None
    areas_path: Path | None = None
    spray_areas_path: Path | None = None
    non_spray_areas_path: Path | None = None
    log_path: Path | None = None
    rig_path: Path | None = None
    first_frame_boot_s: float | None = None
    height_m: float | None = None
    fixed_camera: bool = False
    band_names: Sequence[str] = ()
    white_level: float | None = None

    def __post_init__(self) -> None:
        if self.preset:
            training_options = {
                "Scouted ground": self.source_paths,
                "--profile paper": self.paper_settings,
                "--gsd": self.scale.stated_gsd_m,
                "--skip": self.skip_texts,
                "--times": self.times_path,
                "--areas": self.area_paths,
                "A label option": self.label_map != SprayLabelMap(),
            }
            _validate_options_unset("a preset", training_options)
        elif not self.source_paths:
            raise InputError("There is nothing to learn from. Pass a directory of labelled images, or --preset fallow.")
        if self.paper_settings and self.settings != ModelSettings():
            raise InputError("--spot and --sensitivity are settings of the field profile. Omit --profile paper.")
        if not self.paper_settings and (self.frame_size_px or self.land):
            raise InputError("--size and --land are settings of the paper profile. Add --profile paper, or omit them.")
        is_mosaic = self.area_paths and self.source_paths[0].suffix.lower() in GEOTIFF_SUFFIXES
        if not is_mosaic and (self.band_names or self.white_level is not None):
            raise InputError("--bands and --white apply only to learning from areas on a GeoTIFF. Omit them.")
        if self.area_paths:
            inapplicable_options = {
                "--times": self.times_path,
                "--gsd": self.scale.stated_gsd_m,
                "--skip": self.skip_texts,
                "--profile paper": self.paper_settings,
            }
            _validate_options_unset("areas on a map", inapplicable_options)
        elif self.has_flight_options:
            raise InputError(
                "--log, --config, --first-frame-at, --height and --fixed-camera apply only to learning from areas on "
                "a map. Pass --areas, or omit them."
            )
        elif self.times_path:
            # A time range labels a strip of ground, not single plants.
            _validate_options_unset("--times", {"--skip": self.skip_texts, "--spot": self.settings.spot})

    @property
    def paper_settings(self) -> PaperSettings | None:
        """None for the `field` profile."""
        if self.profile != "paper":
            return None
        size_px = self.frame_size_px or DEFAULT_FRAME_SIZE_PX
        return PaperSettings(self.land or DEFAULT_LAND, size_px, self.stride, self.window)

    @property
    def area_paths(self) -> dict[int | None, Path]:
        """The vector files by the default label of their features, or by None if each feature has its own."""
        paths = {None: self.areas_path, SPRAY: self.spray_areas_path, NON_SPRAY: self.non_spray_areas_path}
        return {default_label: path for default_label, path in paths.items() if path}

    @property
    def has_flight_options(self) -> bool:
        values = (self.log_path, self.rig_path, self.first_frame_boot_s, self.height_m)
        return self.fixed_camera or any(value is not None for value in values)


def parse_skipped_ranges(skip_texts: Sequence[str]) -> SkippedRanges:
    ranges_s: dict[int, list[tuple[float, float]]] = {}
    for text in skip_texts:
        match = _SKIP_PATTERN.fullmatch(text)
        label = parse_class_name(match["class_name"]) if match else None
        if match is None or label is None or float(match["start"]) >= float(match["end"]):
            raise InputError(f"--skip {text} is not a class and a range of seconds. Write it like spray:0-12.5.")
        ranges_s.setdefault(label, []).append((float(match["start"]), float(match["end"])))
    return ranges_s


def _validate_options_unset(label_source: str, values_by_option: Mapping[str, object]) -> None:
    for option, value in values_by_option.items():
        if value:
            raise InputError(f"{option} does not apply to learning from {label_source}. Omit it.")
