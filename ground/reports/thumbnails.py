"""A report's images, in bounded memory: a few sample frames and a low-resolution mosaic of the ground."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from calibration.geometry.position import PositionNE
from edge.core.events import InferenceRequest

MAX_SAMPLE_COUNT = 12
THUMBNAIL_WIDTH_PX = 320
JPEG_QUALITY = 80
MIN_FRAME_INTERVAL_S = 0.5
MIN_TRAVEL_FRACTION = 0.4  # of the shortest side of the last footprint, before the next frame joins the mosaic
# A classified frame takes longest already, so it is stored only if no other frame has come for a while.
CLASSIFIED_TRAVEL_FRACTION = 0.7
CLASSIFIED_SAMPLE_DELAY_S = 0.7
MOSAIC_SIDE_PX = 1280
MIN_MOSAIC_SIDE_M = 64
MOSAIC_GROWTH_RATIO = 1.6
BACKGROUND_GREY = 236


class SampleFrame(NamedTuple):
    frame_index: int
    exposed_s: float
    pixels: np.ndarray  # most samples are discarded as the flight grows, so they are not encoded until they are read

    @property
    def jpeg(self) -> bytes:
        return encode_jpeg(self.pixels)


class MosaicImage(NamedTuple):
    """North-up BGR pixels, and the position of their top left corner."""

    pixels: np.ndarray
    north_m: float
    west_m: float
    pixel_size_m: float


def encode_jpeg(image: np.ndarray) -> bytes:
    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


def _resize_to_thumbnail(frame: np.ndarray) -> np.ndarray:
    height_px = max(round(THUMBNAIL_WIDTH_PX * len(frame) / frame.shape[1]), 1)
    return cv2.resize(frame, (THUMBNAIL_WIDTH_PX, height_px), interpolation=cv2.INTER_LINEAR)


class ThumbnailStore:
    def __init__(self) -> None:
        self.samples: list[SampleFrame] = []
        self.mosaic = ThumbnailMosaic()
        self._sample_interval_s = MIN_FRAME_INTERVAL_S
        self._last_mosaic_frame_s = -math.inf
        self._last_mosaic_position_m = 0j
        self._last_footprint_side_m = 0.0

    def needs_frame(self, request: InferenceRequest) -> bool:
        """Return whether the frame of `request` would be stored, so that others need not be decoded."""
        return self._is_sample_due(request) or self._is_mosaic_frame_due(request)

    def add_frame(self, frame: np.ndarray, request: InferenceRequest) -> None:
        exposed_s = request.frame.exposed_s
        if self._is_sample_due(request):
            self.samples.append(SampleFrame(request.frame.index, exposed_s, _resize_to_thumbnail(frame)))
        if request.pixel_from_ground is not None and self._is_mosaic_frame_due(request):
            self._last_footprint_side_m = self.mosaic.add_image(frame, request.pixel_from_ground)
            self._last_mosaic_frame_s = exposed_s
            self._last_mosaic_position_m = request.corridor.start_m if request.corridor else 0j
        if len(self.samples) > MAX_SAMPLE_COUNT:
            self.samples = self.samples[::2]
            self._sample_interval_s = self.samples[1].exposed_s - self.samples[0].exposed_s

    def _is_sample_due(self, request: InferenceRequest) -> bool:
        interval_s = self._sample_interval_s + (CLASSIFIED_SAMPLE_DELAY_S if request.classify else 0)
        return not self.samples or request.frame.exposed_s - self.samples[-1].exposed_s >= interval_s

    def _is_mosaic_frame_due(self, request: InferenceRequest) -> bool:
        elapsed_s = request.frame.exposed_s - self._last_mosaic_frame_s
        if request.pixel_from_ground is None or elapsed_s < MIN_FRAME_INTERVAL_S:
            return False
        if request.corridor is None:
            return True
        travelled_m = abs(request.corridor.start_m - self._last_mosaic_position_m)
        travel_fraction = CLASSIFIED_TRAVEL_FRACTION if request.classify else MIN_TRAVEL_FRACTION
        return travelled_m >= travel_fraction * self._last_footprint_side_m


class ThumbnailMosaic:
    """A north-up image of fixed size, whose resolution falls whenever the flight outgrows it."""

    def __init__(self) -> None:
        self._pixels: np.ndarray = np.full((MOSAIC_SIDE_PX, MOSAIC_SIDE_PX, 3), BACKGROUND_GREY, np.uint8)
        self._origin_m: PositionNE = 0j  # the centre of the top left pixel
        self._pixel_size_m = 1.0
        self._corners_m: list[PositionNE] = []  # the south-west and north-east corners of all footprints

    def add_image(self, image: np.ndarray, pixel_from_ground: np.ndarray) -> float:
        """Warp `image` onto the mosaic. Returns the shortest side of its footprint in metres, or 0 if it is ignored."""
        footprint_m = _compute_footprint_m(pixel_from_ground, image.shape[1], len(image))
        if not footprint_m:
            return 0.0
        self._extend_to_footprint(footprint_m)
        rows, columns = self._compute_slices(footprint_m)
        region = self._pixels[rows, columns]
        if region.size:
            first_m = self._compute_position_m(rows.start, columns.start)
            size_m = self._pixel_size_m
            ground_from_region = np.array([[0, -size_m, first_m.real], [size_m, 0, first_m.imag], [0, 0, 1]])
            homography = pixel_from_ground @ ground_from_region
            flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            cv2.warpPerspective(image, homography, region.shape[1::-1], region, flags, cv2.BORDER_TRANSPARENT)
        return min(abs(corner_m - footprint_m[index - 1]) for index, corner_m in enumerate(footprint_m))

    def crop_image(self) -> MosaicImage | None:
        """Return the bounding box of the images that were added, or None if there are none."""
        if not self._corners_m:
            return None
        rows, columns = self._compute_slices(self._corners_m)
        corner_m = self._compute_position_m(rows.start - 0.5, columns.start - 0.5)
        return MosaicImage(self._pixels[rows, columns], corner_m.real, corner_m.imag, self._pixel_size_m)

    def _compute_position_m(self, row: float, column: float) -> PositionNE:
        return self._origin_m + complex(-row, column) * self._pixel_size_m

    def _compute_ranges_px(self, points_m: list[PositionNE]) -> list[tuple[float, float]]:
        """Return the first and last row, and the first and last column, that bound `points_m`."""
        low, high = ((corner_m - self._origin_m) / self._pixel_size_m for corner_m in _compute_bbox_m(points_m))
        return [(-high.real, -low.real), (low.imag, high.imag)]

    def _compute_slices(self, points_m: list[PositionNE]) -> list[slice]:
        return [slice(max(int(first), 0), max(int(last + 1), 0)) for first, last in self._compute_ranges_px(points_m)]

    def _extend_to_footprint(self, footprint_m: list[PositionNE]) -> None:
        is_empty = not self._corners_m
        self._corners_m = _compute_bbox_m(self._corners_m + footprint_m)
        ranges_px = self._compute_ranges_px(self._corners_m)
        if not is_empty and all(first >= 0 and last <= MOSAIC_SIDE_PX for first, last in ranges_px):
            return
        south_west_m, north_east_m = self._corners_m
        extent_m = north_east_m - south_west_m
        side_m = max(MOSAIC_GROWTH_RATIO * max(extent_m.real, extent_m.imag), MIN_MOSAIC_SIDE_M)
        origin_m = (south_west_m + north_east_m + complex(side_m, -side_m)) / 2
        pixel_size_m = side_m / MOSAIC_SIDE_PX
        if not is_empty:
            scale = self._pixel_size_m / pixel_size_m
            shift_px = (self._origin_m - origin_m) / pixel_size_m
            new_from_old = np.array([[scale, 0, shift_px.imag], [0, scale, -shift_px.real]])
            size_px = MOSAIC_SIDE_PX, MOSAIC_SIDE_PX
            self._pixels = cv2.warpAffine(self._pixels, new_from_old, size_px, borderValue=(BACKGROUND_GREY,) * 3)
        self._origin_m = origin_m
        self._pixel_size_m = pixel_size_m


def _compute_bbox_m(points_m: list[PositionNE]) -> list[PositionNE]:
    """Return the south-west and north-east corners."""
    norths_m = [point_m.real for point_m in points_m]
    easts_m = [point_m.imag for point_m in points_m]
    return [complex(min(norths_m), min(easts_m)), complex(max(norths_m), max(easts_m))]


def _compute_footprint_m(pixel_from_ground: np.ndarray, width_px: int, height_px: int) -> list[PositionNE]:
    """Return the ground at the frame's corners, in order around it; or nothing if they are too near the horizon."""
    ground_from_pixel = cv2.invert(pixel_from_ground)[1].tolist()
    corners_px = (0, 0), (width_px, 0), (width_px, height_px), (0, height_px)
    norths, easts, scales = ([a * x + b * y + c for x, y in corners_px] for a, b, c in ground_from_pixel)
    if not min(scales) > max(scales) / 3:
        return []
    return [complex(north, east) / scale for north, east, scale in zip(norths, easts, scales, strict=True)]
