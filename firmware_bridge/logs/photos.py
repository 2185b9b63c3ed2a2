"""A directory of geotagged JPEG images, read as a log whose clock starts at the first image."""

import math
import re
import warnings
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from firmware_bridge.errors import LinkError
from firmware_bridge.logs.derived import assume_stabilised_camera, complete_segments
from firmware_bridge.logs.log import FlightLog, LogSegment, build_position_series
from firmware_bridge.logs.rotations import compute_view_angles, convert_euler_to_quaternions
from firmware_bridge.logs.time_series import MAX_TIME_S, TimeSeries
from firmware_bridge.logs.xmp import HEMISPHERE_SIGNS, XmpProperties

PHOTO_SUFFIXES = {".jpg", ".jpeg"}
AXIS_NAMES = "Roll", "Pitch", "Yaw"


@dataclass(frozen=True)
class PhotoMetadata:
    """The EXIF and XMP values of one image. A missing number is NaN."""

    path: Path
    size_px: tuple[int, int]
    camera_model: str
    capture_time: datetime | None
    lat_deg: float
    lon_deg: float
    above_home_m: float
    altitude_m: float
    attitude_rad: list[float]
    view_rad: list[float]
    focal_35mm: float
    digital_zoom_ratio: float
    exif_size_px: tuple[float, float]  # differs from `size_px` if the image was resized or cropped


class TimedPhotos(NamedTuple):
    photos: list[PhotoMetadata]  # in order of capture
    times_s: np.ndarray  # since the first capture
    ignored_count: int  # of JPEG files that are unreadable or have no capture time


def read_photo_metadata(path: Path) -> PhotoMetadata:
    from PIL import ExifTags, Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about vendor tags, and about the pixel count, though no pixel is decoded
            with Image.open(path, formats=["JPEG", "PNG", "TIFF", "WEBP", "BMP"]) as image:
                exif = image.getexif()
                xmp = XmpProperties(image)
                gps_entries = exif.get_ifd(ExifTags.IFD.GPSInfo)
                exif_entries = {**exif, **exif.get_ifd(ExifTags.IFD.Exif)}
    except Exception:  # Pillow raises arbitrary exception types on corrupt input
        raise LinkError(f"Image {path} cannot be read: it is empty, corrupt or too large. Copy it again.") from None
    gps_tags = {ExifTags.GPSTAGS.get(tag_id, ""): value for tag_id, value in gps_entries.items()}
    exif_tags = {ExifTags.TAGS.get(tag_id, ""): value for tag_id, value in exif_entries.items()}
    lat_deg, lon_deg = _parse_position_deg(gps_tags, xmp)
    return PhotoMetadata(
        path=path,
        size_px=image.size,
        camera_model=str(exif_tags.get("Model", "")).strip("\0 "),
        capture_time=_parse_capture_time(exif_tags) or xmp.get_date("DateTimeOriginal", "CreateDate"),
        lat_deg=lat_deg,
        lon_deg=lon_deg,
        above_home_m=xmp.get_number("RelativeAltitude", "AboveGroundAltitude"),
        altitude_m=_parse_altitude_m(gps_tags, xmp),
        attitude_rad=_get_angles_rad(xmp, "Flight{}Degree"),
        view_rad=_get_view_angles_rad(xmp),
        focal_35mm=_get_positive_tag(exif_tags, "FocalLengthIn35mmFilm"),
        digital_zoom_ratio=_get_positive_tag(exif_tags, "DigitalZoomRatio"),
        exif_size_px=(_get_positive_tag(exif_tags, "ExifImageWidth"), _get_positive_tag(exif_tags, "ExifImageHeight")),
    )


def read_timed_photos(directory: Path) -> TimedPhotos:
    paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() in PHOTO_SUFFIXES]
    paths = [path for path in paths if not path.name.startswith(".")]
    captures: list[tuple[datetime, PhotoMetadata]] = []
    for path in paths:
        with suppress(LinkError):
            photo = read_photo_metadata(path)
            if photo.capture_time:
                captures.append((photo.capture_time, photo))
    if not captures:
        raise LinkError(
            f"Directory {directory} contains no JPEG with a capture time. Pass the camera's original files."
        )
    captures.sort(key=lambda capture: capture[0])  # stable, so equal times stay in order of file name
    first_capture_time = captures[0][0]
    times_s = np.array([(capture_time - first_capture_time).total_seconds() for capture_time, _ in captures])
    if times_s[-1] >= MAX_TIME_S:
        raise LinkError(f"Directory {directory} contains images taken months apart. Pass the images of one flight.")
    return TimedPhotos([photo for _, photo in captures], _spread_equal_times(times_s), len(paths) - len(captures))


def _spread_equal_times(times_s: np.ndarray) -> np.ndarray:
    """Most cameras record whole seconds, so images with the same time are spaced evenly over that second."""
    unique_times_s, first_indices, group_indices, counts = np.unique(
        times_s, return_index=True, return_inverse=True, return_counts=True
    )
    spacing_s = np.minimum(np.diff(unique_times_s, append=np.inf), 1) / counts
    ranks_in_group = np.arange(len(times_s)) - first_indices[group_indices]
    return cast(np.ndarray, times_s + ranks_in_group * spacing_s[group_indices])


def read_photo_log(directory: Path) -> FlightLog:
    photos, times_s, ignored_count = read_timed_photos(directory)

    def build_series(values: list[float] | list[list[float]]) -> TimeSeries:
        return TimeSeries.from_columns(times_s, np.array(values)).select_finite()

    lat_deg, lon_deg = np.array([(photo.lat_deg, photo.lon_deg) for photo in photos]).T
    segment = LogSegment(
        position=build_position_series(times_s, lat_deg, lon_deg),
        above_home=build_series([photo.above_home_m for photo in photos]),
        attitude=build_series([photo.attitude_rad for photo in photos]),
        view=build_series([photo.view_rad for photo in photos]),
        altitude=build_series([photo.altitude_m for photo in photos]),
    )
    file_count = len(photos) + ignored_count
    metadata = {
        "photographs": file_count,
        "without_time_or_position": file_count - len(segment.position),
        "camera": photos[0].camera_model,
        "size_px": photos[0].size_px,
        "camera_clock": str(photos[0].capture_time),
    }
    segments = complete_segments(assume_stabilised_camera(segment))
    return FlightLog(directory, "photos", segments, duration_s=float(times_s[-1]), metadata=metadata)


def _get_positive_tag(exif_tags: dict[str, Any], name: str) -> float:
    """Return NaN for a tag that is missing, or is 0, which EXIF defines as unknown."""
    try:
        value = float(exif_tags[name])
    except (LookupError, TypeError, ValueError):
        return math.nan
    return value if value > 0 else math.nan


def _parse_position_deg(gps_tags: dict[str, Any], xmp: XmpProperties) -> tuple[float, float]:
    """Use EXIF, unless its position is missing or (0, 0). Editors and some drones write it only in XMP."""
    lat_deg = _parse_coordinate_deg(gps_tags, "GPSLatitude")
    lon_deg = _parse_coordinate_deg(gps_tags, "GPSLongitude")
    if abs(lat_deg) + abs(lon_deg) > 0:  # false for NaN
        return lat_deg, lon_deg
    return (
        xmp.get_coordinate_deg("GPSLatitude", "GpsLatitude", "Latitude"),
        xmp.get_coordinate_deg("GPSLongitude", "GpsLongitude", "GpsLongtitude", "Longitude"),  # DJI misspells it
    )


def _parse_coordinate_deg(gps_tags: dict[str, Any], name: str) -> float:
    """Combine the degrees, minutes and seconds of the tag `name` with its hemisphere tag."""
    try:
        degrees = abs(float(np.array(gps_tags[name], float) @ (1, 1 / 60, 1 / 3600)))
        return HEMISPHERE_SIGNS[str(gps_tags[f"{name}Ref"])[:1].upper()] * degrees
    except (LookupError, TypeError, ValueError):
        return math.nan


def _parse_altitude_m(gps_tags: dict[str, Any], xmp: XmpProperties) -> float:
    try:
        altitude_m = float(gps_tags["GPSAltitude"])
        is_below_sea_level = gps_tags.get("GPSAltitudeRef") in (1, b"\1")
    except (LookupError, TypeError, ValueError):
        altitude_m = xmp.get_number("GPSAltitude", "AbsoluteAltitude")
        is_below_sea_level = xmp.get_number("GPSAltitudeRef") == 1
    return -abs(altitude_m) if is_below_sea_level else altitude_m


def _parse_capture_time(exif_tags: dict[str, Any]) -> datetime | None:
    timestamp = str(exif_tags.get("DateTimeOriginal") or exif_tags.get("DateTime"))[:19]
    fraction = re.sub(r"\D", "", str(exif_tags.get("SubsecTimeOriginal", "")))[:6] or "0"
    try:
        return datetime.strptime(f"{timestamp.replace('-', ':')}.{fraction}", "%Y:%m:%d %H:%M:%S.%f")
    except ValueError:
        return None


def _get_angles_rad(xmp: XmpProperties, name_template: str) -> list[float]:
    return [math.radians(xmp.get_number(name_template.format(axis))) for axis in AXIS_NAMES]


def _get_view_angles_rad(xmp: XmpProperties) -> list[float]:
    """DJI, Autel and Parrot store gimbal angles. Other vendors use Pix4D's tags, which are already view angles.

    Gimbal angles that are all exactly 0 are unset: the DJI Mini 2, for one, writes them wherever the camera points.
    """
    for name_template in ("Gimbal{}Degree", "Camera{}Degree"):
        gimbal_rad = _get_angles_rad(xmp, name_template)
        if math.isfinite(sum(gimbal_rad)) and any(gimbal_rad):
            return list(compute_view_angles(convert_euler_to_quaternions(np.array([gimbal_rad])))[0].tolist())
    return _get_angles_rad(xmp, "{}")
