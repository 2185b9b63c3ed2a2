"""Fitting of a classifier on the inputs of a scouting directory. Ground is split into folds before augmentation."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import TypeVar

import numpy as np

from edge.common.errors import InputError
from edge.common.video import Video
from ground.datasets.images import read_image
from ground.learning.discovery import ScoutingInputs
from ground.learning.image_scale import ImageScale
from ground.learning.level_flight import is_blank_frame, map_level_frames
from ground.learning.model_settings import ModelSettings
from ground.learning.preview import TrainingPreview
from ground.learning.small_targets import enlarge_small_targets
from models.fit.cell_classifier import fit_cell_classifier
from models.fit.cell_samples import (
    CLASS_LABELS,
    NON_SPRAY,
    SPRAY,
    RegionSamples,
    resample_labelled_image,
    sample_region,
)
from models.fit.frame_classifier import (
    ClassFrames,
    PaperSettings,
    concatenate_frames,
    crop_frames,
    fit_frame_classifier,
    split_halves,
)
from models.spray.cell_classifier import CellClassifier
from models.spray.cell_features import CELL_SIZE_M
from models.spray.frame_classifier import FrameClassifier, downsample_frame

T = TypeVar("T")
FOLD_COUNT = 3
TOTAL_TILE_COUNT = 1350
MIN_IMAGES_TO_SPLIT_BY_IMAGE = 6  # with fewer, each image is cut into one strip per fold
MAX_FRAMES_PER_CLASS = 300
MAX_TILES_PER_CLASS_FRAME = 50
MAX_IMAGE_AREA_HA = 12.0
MAX_GSD_M = CELL_SIZE_M

Folds = list[list[RegionSamples]]
SkippedRanges = Mapping[int, Sequence[tuple[float, float]]]  # (start, end) seconds of video, by class label


@dataclass
class ScoutingTrainingSet:
    """The training data. After fitting, `excluded_frame_count` counts takeoff, landing, blank and skipped frames."""

    inputs: ScoutingInputs
    gsd_m: float | None  # None to take each image's scale from its metadata
    skipped_ranges_s: SkippedRanges = field(default_factory=dict)
    is_gsd_trusted: bool = False
    excluded_frame_count: int = 0
    preview: TrainingPreview = field(default_factory=TrainingPreview)
    gsds_m: dict[Path, float] = field(default_factory=dict)  # of the files that have been used

    def fit_cell_classifier(self, stride: int, window: int, settings: ModelSettings | None = None) -> CellClassifier:
        settings = settings or ModelSettings()
        paths = [*self.inputs.image_paths, *self.inputs.video_paths[NON_SPRAY], *self.inputs.video_paths[SPRAY]]
        cell_size_m = settings.select_cell_size_m(median(map(self._resolve_gsd_m, paths)))
        rng = np.random.default_rng(0)
        folds: Folds = [[] for _ in range(FOLD_COUNT)]
        image_count = len(self.inputs.labelled_images)
        for index, labelled_image in enumerate(self.inputs.labelled_images):
            image, mask = self._resample_image(
                *labelled_image.read(), labelled_image.path, cell_size_m, settings.spot is not None
            )
            tile_count = math.ceil(TOTAL_TILE_COUNT / image_count)
            if image_count >= MIN_IMAGES_TO_SPLIT_BY_IMAGE:
                folds[index * FOLD_COUNT // image_count].append(sample_region(image, mask, tile_count, rng))
            else:
                for fold, strip in zip(folds, _split_into_strips(image, mask, FOLD_COUNT), strict=True):
                    fold.append(sample_region(*strip, math.ceil(tile_count / FOLD_COUNT), rng))
        for label in CLASS_LABELS:
            distribute_regions(self._sample_class_frames(label, cell_size_m, stride, rng), folds)
        return settings.apply_to_model(fit_cell_classifier(folds, stride, window), cell_size_m)

    def fit_frame_classifier(self, settings: PaperSettings) -> FrameClassifier:
        def downsample_to_input(_: Path, frame: np.ndarray) -> np.ndarray:
            return downsample_frame(frame, settings.size_px)

        frames = ClassFrames(
            non_spray=self._map_class_frames(NON_SPRAY, downsample_to_input, video_stride=settings.stride),
            spray=self._map_class_frames(SPRAY, downsample_to_input, video_stride=settings.stride),
        )
        first_half, last_half = split_halves(frames)
        for labelled_image in self.inputs.labelled_images:
            image, mask = labelled_image.read()
            gsd_m = self._resolve_gsd_m(labelled_image.path)
            first_strip, last_strip = _split_into_strips(image, mask, 2)
            first_half = concatenate_frames(first_half, crop_frames(*first_strip, gsd_m, settings))
            last_half = concatenate_frames(last_half, crop_frames(*last_strip, gsd_m, settings))
        return fit_frame_classifier(first_half, last_half, settings)

    def _resolve_gsd_m(self, path: Path) -> float:
        if path not in self.gsds_m:
            self.gsds_m[path] = ImageScale(self.gsd_m, self.is_gsd_trusted).resolve_gsd_m(path)
        return self.gsds_m[path]

    def _resample_image(
        self, image: np.ndarray, mask: np.ndarray, path: Path, cell_size_m: float, is_spot: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        gsd_m = self._resolve_gsd_m(path)
        validate_image_scale(mask.size, gsd_m, cell_size_m)
        if is_spot:
            mask = enlarge_small_targets(mask, cell_size_m / gsd_m)
        image, mask = resample_labelled_image(image, mask, gsd_m, cell_size_m)
        self.preview.add_region(image, mask)
        return image, mask

    def _sample_class_frames(
        self, label: int, cell_size_m: float, stride: int, rng: np.random.Generator
    ) -> list[RegionSamples]:
        """Sample the frames and videos that show only the class `label`, one region per frame."""
        image_count = len(self.inputs.frame_paths[label])
        image_stride = max(math.ceil(image_count / MAX_FRAMES_PER_CLASS), 1)
        video_frame_count = sum(Video(path).header_frame_count // stride for path in self.inputs.video_paths[label])
        frame_count = max(image_count // image_stride + video_frame_count, 1)
        tile_count = min(math.ceil(TOTAL_TILE_COUNT / 2 / frame_count), MAX_TILES_PER_CLASS_FRAME)

        def sample_frame(path: Path, frame: np.ndarray) -> RegionSamples:
            mask = np.full(frame.shape[:2], label, np.uint8)
            return sample_region(*self._resample_image(frame, mask, path, cell_size_m), tile_count, rng)

        return self._map_class_frames(label, sample_frame, video_stride=stride, image_stride=image_stride)

    def _map_class_frames(
        self, label: int, transform: Callable[[Path, np.ndarray], T], *, video_stride: int, image_stride: int = 1
    ) -> list[T]:
        """Return `transform` of each usable frame of the class `label`, and count the others as excluded."""
        results = []
        for path in self.inputs.frame_paths[label][::image_stride]:
            frame = read_image(path)
            if is_blank_frame(frame):
                self.excluded_frame_count += 1
            else:
                results.append(transform(path, frame))
        for path in self.inputs.video_paths[label]:
            video = Video(path)
            skipped_ranges_s = self.skipped_ranges_s.get(label, ())
            video_results, excluded_count = map_level_frames(
                video, video_stride, skipped_ranges_s, partial(transform, path)
            )
            validate_video_complete(video)
            results += video_results
            self.excluded_frame_count += excluded_count
        return results


def distribute_regions(regions: Sequence[RegionSamples], folds: Folds) -> None:
    """Append an equal run of consecutive `regions` to each fold."""
    for index, region in enumerate(regions):
        folds[index * len(folds) // len(regions)].append(region)


def validate_image_scale(pixel_count: int, gsd_m: float, cell_size_m: float = CELL_SIZE_M) -> None:
    area_ha = pixel_count * gsd_m**2 / 1e4
    max_area_ha = MAX_IMAGE_AREA_HA * (cell_size_m / CELL_SIZE_M) ** 2
    if area_ha > max_area_ha or gsd_m > MAX_GSD_M:
        raise InputError(
            f"At --gsd {gsd_m:g} an image covers {area_ha:.1f} ha. Pass metres per pixel, at most {MAX_GSD_M:g}, "
            f"and crop images to {max_area_ha:g} ha or less."
        )


def validate_video_complete(video: Video) -> None:
    """Call this after the last frame has been read."""
    if video.is_truncated:
        raise InputError(f"Video {video.path} is truncated after {video.latest_s:.1f} s. Copy it again.")


def _split_into_strips(image: np.ndarray, mask: np.ndarray, strip_count: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Split the longer side into `strip_count` disjoint (image, mask) pairs."""
    axis = 1 if mask.shape[1] > mask.shape[0] else 0
    return list(zip(np.array_split(image, strip_count, axis), np.array_split(mask, strip_count, axis), strict=True))
