"""The ground sample distance of an image: stated by the user, or computed from the file's metadata."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from edge.common.errors import InputError
from firmware_bridge.errors import LinkError
from firmware_bridge.logs.photos import read_photo_metadata
from ground.geo.geotiff import GEOTIFF_SUFFIXES, open_geotiff

MIN_GSD_M = 1e-4
MAX_GSD_M = 1.0
# A photograph records its height above the takeoff point, which is rarely that of the plants.
MAX_GSD_RATIO = 1.6
MIN_HEIGHT_M = 1.5
MAX_TILT_RAD = math.radians(30)
# The frame's longer side in 35 mm equivalent terms, by aspect ratio. A wide frame is a crop of a 4:3 or 3:2 sensor.
FRAME_WIDTHS_MM = {4 / 3: 34.6, 3 / 2: 36.0, 16 / 9: 35.3}
MAX_ASPECT_ERROR = 0.01


@dataclass(frozen=True)
class ImageScale:
    """The options --gsd and --trust-gsd."""

    stated_gsd_m: float | None = None
    is_trusted: bool = False

    def __post_init__(self) -> None:
        if self.stated_gsd_m is not None and not MIN_GSD_M <= self.stated_gsd_m <= MAX_GSD_M:
            raise InputError(f"--gsd is {self.stated_gsd_m:g}. Pass metres of ground per pixel, such as 0.02 for 2 cm.")
        if self.is_trusted and self.stated_gsd_m is None:
            raise InputError("--trust-gsd applies to --gsd. Pass --gsd, or omit it.")

    def require_stated_gsd_m(self) -> float:
        """Return the scale of a video, which has no metadata to compute it from."""
        if self.stated_gsd_m is None:
            raise InputError("The scale of the video is required. Pass --gsd, in metres of ground per pixel.")
        return self.stated_gsd_m

    def resolve_gsd_m(self, path: Path) -> float:
        """Return the scale of the image `path`. A stated scale that contradicts its metadata is rejected."""
        if self.stated_gsd_m is None:
            gsd_m = read_gsd_m(path)
            if gsd_m is None:
                raise InputError(
                    f"{path} does not record its scale, which is required. Pass --gsd, in metres of ground per pixel."
                )
            return gsd_m
        photo_gsd_m = None if self.is_trusted else _read_photo_gsd_m(path)
        if photo_gsd_m and not 1 / MAX_GSD_RATIO <= self.stated_gsd_m / photo_gsd_m <= MAX_GSD_RATIO:
            raise InputError(
                f"--gsd is {self.stated_gsd_m:g}, but the height and focal length recorded in {path} give "
                f"{photo_gsd_m:.3g} m per pixel. Omit --gsd. If the image was cropped, or the ground is far above or "
                "below the takeoff point, add --trust-gsd."
            )
        return self.stated_gsd_m


def describe_metadata_scales(gsds_m: Iterable[float]) -> str:
    lowest, *_, highest = [f"{gsd_m:.3g}" for gsd_m in sorted([*gsds_m] * 2)]
    scales = lowest if lowest == highest else f"{lowest} to {highest}"
    return f"The images' metadata gives {scales} m per pixel, if the ground is level with the takeoff point."


def read_gsd_m(path: Path) -> float | None:
    """Return the scale of a GeoTIFF or of a photograph that looks down, or None if `path` does not record it."""
    if path.suffix.lower() in GEOTIFF_SUFFIXES:
        from ground.geo.raster import Raster

        with open_geotiff(path) as dataset:
            if dataset.crs and not dataset.transform.is_identity:
                return Raster(path, dataset).gsd_m
    return _read_photo_gsd_m(path)


def _read_photo_gsd_m(path: Path) -> float | None:
    """A resized photograph gives the right scale. A cropped one is recognised if its aspect ratio has changed."""
    with suppress(LinkError):
        photo = read_photo_metadata(path)
        aspect_ratio = max(photo.size_px) / min(photo.size_px)
        is_cropped = abs(aspect_ratio * min(photo.exif_size_px) - max(photo.exif_size_px)) > (
            MAX_ASPECT_ERROR * max(photo.exif_size_px)
        )
        roll_rad, pitch_rad, _ = photo.view_rad
        cos_tilt = math.cos(roll_rad) * math.cos(pitch_rad) if math.isfinite(roll_rad + pitch_rad) else 1.0
        is_usable = photo.above_home_m >= MIN_HEIGHT_M and photo.focal_35mm > 0 and cos_tilt >= math.cos(MAX_TILT_RAD)
        if not is_usable or is_cropped or photo.digital_zoom_ratio > 1:
            return None
        for frame_aspect_ratio, frame_width_mm in FRAME_WIDTHS_MM.items():
            if math.isclose(aspect_ratio, frame_aspect_ratio, rel_tol=MAX_ASPECT_ERROR):
                return photo.above_home_m / cos_tilt * frame_width_mm / photo.focal_35mm / max(photo.size_px)
    return None
