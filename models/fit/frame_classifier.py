"""Fitting of a `paper` model, and the paper's offline test: the first half trains and the last half tests.

The paper gives no subspace dimensions, and describes both centred and uncentred PCA. Both are selected by validation
within the first half, so the last half stays unseen.
"""

import math
from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from models.errors import ModelError
from models.evaluation.confusion import BinaryConfusionMatrix
from models.fit.cell_samples import CLASS_LABELS, CLASS_NAMES, SPRAY
from models.spray.frame_classifier import LAND_HEIGHT_M, FrameClassifier, downsample_frame, is_blank
from models.spray.subspace import compute_principal_axes

CANDIDATE_CLASS_DIMS = (1, 2, 3, 5, 8, 12, 20)
MAX_INPUT_DIMS = 4
TAN_HALF_DIAGONAL_FOV = math.tan(math.radians(94 / 2))  # the paper's camera, at 16:9
MIN_CLASS_FRACTION = 0.7  # of a frame's centre, for the frame to have that class
MAX_CROPS_PER_AXIS = 20


@dataclass(frozen=True)
class PaperSettings:
    land: str
    size_px: int
    stride: int
    window: int


class ClassFrames(NamedTuple):
    """Downsampled frames in flight order. A class label indexes it."""

    non_spray: list[np.ndarray]
    spray: list[np.ndarray]


class _Hyperparameters(NamedTuple):
    centred: bool
    class_dims: int
    input_dims: int


def split_halves(frames: ClassFrames) -> tuple[ClassFrames, ClassFrames]:
    non_spray_middle = len(frames.non_spray) // 2
    spray_middle = len(frames.spray) // 2
    return (
        ClassFrames(frames.non_spray[:non_spray_middle], frames.spray[:spray_middle]),
        ClassFrames(frames.non_spray[non_spray_middle:], frames.spray[spray_middle:]),
    )


def concatenate_frames(first: ClassFrames, second: ClassFrames) -> ClassFrames:
    return ClassFrames(first.non_spray + second.non_spray, first.spray + second.spray)


def crop_frames(image: np.ndarray, mask: np.ndarray, gsd_m: float, settings: PaperSettings) -> ClassFrames:
    """Return the frames that the paper's camera would capture on lanes down `image`.

    A frame has the class of the ground at its centre. Frames with a mixed centre, and blank frames, are dropped.
    """
    row_count, column_count = mask.shape
    unit_px = 2 * LAND_HEIGHT_M[settings.land] * TAN_HALF_DIAGONAL_FOV / gsd_m / math.hypot(16, 9)
    unit_px = min(unit_px, 0.8 * column_count / 16, 0.8 * row_count / 9)
    height = max(round(9 * unit_px), 1)
    width = max(round(16 * unit_px), 1)
    left_offsets = _compute_crop_offsets(column_count - width, width / 8)
    top_offsets = _compute_crop_offsets(row_count - height, height / 8)
    frames = ClassFrames([], [])
    for left, top in product(left_offsets, top_offsets):
        centre_rows = slice(top + height * 7 // 16, top + height * 9 // 16 + 1)
        centre_columns = slice(left + width * 15 // 32, left + width * 17 // 32 + 1)
        for label in CLASS_LABELS:
            if np.mean(mask[centre_rows, centre_columns] == label) >= MIN_CLASS_FRACTION:
                view = downsample_frame(image[top : top + height, left : left + width], settings.size_px)
                if not is_blank(view):
                    frames[label].append(view)
    return frames


def _compute_crop_offsets(max_offset_px: int, step_px: float) -> list[int]:
    crop_count = min(max(round(max_offset_px / step_px), 4), MAX_CROPS_PER_AXIS)
    return sorted(set(np.linspace(0, max_offset_px, crop_count).astype(int).tolist()))


def fit_frame_classifier(first_half: ClassFrames, last_half: ClassFrames, settings: PaperSettings) -> FrameClassifier:
    """Fit on every frame, as for the paper's online test. The scores are those of the offline test."""
    for class_name, first_frames, last_frames in zip(CLASS_NAMES, first_half, last_half, strict=True):
        if min(len(first_frames), len(last_frames)) < settings.window:
            raise ModelError(
                f"The halves of the {class_name} footage have {len(first_frames)} and {len(last_frames)} usable "
                f"frames, and each needs {settings.window}. Provide more footage, or pass a smaller --stride."
            )
    hyperparameters = _select_hyperparameters(first_half, settings)
    confusion = _evaluate_model(_fit_model(first_half, settings, hyperparameters), last_half)
    model = _fit_model(concatenate_frames(first_half, last_half), settings, hyperparameters)
    return replace(model, scores=confusion.to_dict())


def _select_hyperparameters(frames: ClassFrames, settings: PaperSettings) -> _Hyperparameters:
    """Select by two-fold validation. In a tie, the candidate with the fewest dimensions is selected."""
    first_fold, second_fold = split_halves(frames)
    max_rank = min(len(first_fold.non_spray), len(first_fold.spray), settings.size_px**2 // 2)
    candidate_input_dims = range(1, min(settings.window, MAX_INPUT_DIMS) + 1)
    candidates = []
    for class_dims, input_dims, centred in product(CANDIDATE_CLASS_DIMS, candidate_input_dims, (False, True)):
        rank_loss = 1 if centred else 0
        if class_dims + rank_loss <= max_rank and input_dims + rank_loss <= settings.window:
            candidates.append(_Hyperparameters(centred, class_dims, input_dims))

    def compute_validation_accuracy(candidate: _Hyperparameters) -> float:
        confusion = _evaluate_model(_fit_model(first_fold, settings, candidate), second_fold)
        confusion += _evaluate_model(_fit_model(second_fold, settings, candidate), first_fold)
        return confusion.balanced_accuracy or 0

    return max(candidates, key=compute_validation_accuracy)


def _fit_model(frames: ClassFrames, settings: PaperSettings, hyperparameters: _Hyperparameters) -> FrameClassifier:
    bases = [
        compute_principal_axes(np.array(class_frames), hyperparameters.class_dims, hyperparameters.centred)
        for class_frames in frames
    ]
    return FrameClassifier(
        bases=np.stack(bases),
        input_dims=hyperparameters.input_dims,
        centred=hyperparameters.centred,
        size_px=settings.size_px,
        stride=settings.stride,
        window=settings.window,
        land=settings.land,
    )


def _evaluate_model(model: FrameClassifier, frames: ClassFrames) -> BinaryConfusionMatrix:
    """Classify every window of each class. A class with fewer frames than `model.window` forms one shorter window."""
    confusion = BinaryConfusionMatrix()
    for label, class_frames in enumerate(frames):
        frame_count = len(class_frames)
        windows = sliding_window_view(np.array(class_frames), min(model.window, frame_count), axis=0).swapaxes(1, 2)
        limited_model = replace(model, input_dims=min(model.input_dims, frame_count))
        non_spray_cosines, spray_cosines = limited_model.compute_similarity(windows).T
        confusion += BinaryConfusionMatrix.from_predictions(
            np.full(len(windows), label == SPRAY), spray_cosines > non_spray_cosines
        )
    return confusion
