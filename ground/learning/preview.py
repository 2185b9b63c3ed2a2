"""The preview that `learn` writes: samples of the labelled ground, beside the model's decisions on them."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ground.learning.overlay import (
    LABEL_COLOURS,
    NON_SPRAY_COLOUR,
    PREDICTION_COLOURS,
    SPRAY_COLOUR,
    UNKNOWN_COLOUR,
    draw_overlay,
)
from ground.learning.score_grid import ImageSource, iterate_windows, score_image
from models.fit.cell_samples import CLASS_LABELS, SAMPLING_GSD_M
from models.spray.cell_features import CELL_SIZE_M
from models.spray.cell_model import CellModel

PANEL_SIDE_PX = 640
MAX_ROW_COUNT = 3
MIN_SIDE_PX = 32
GAP_PX = 6
HEADING_HEIGHT_PX = 34
LEGEND_SPACING_PX = 230
WHITE = (255, 255, 255)
LEGEND = {"spray": SPRAY_COLOUR, "labelled non-spray": NON_SPRAY_COLOUR, "unknown to the model": UNKNOWN_COLOUR}


class _Sample(NamedTuple):
    class_counts: tuple[int, ...]  # of every 16th pixel, by class label
    image: np.ndarray
    mask: np.ndarray


@dataclass
class TrainingPreview:
    """Retains the few squares of the training images that show both classes best."""

    _samples: list[_Sample] = field(default_factory=list)

    @property
    def has_samples(self) -> bool:
        return bool(self._samples)

    def add_region(self, image: np.ndarray, mask: np.ndarray) -> None:
        """Add a result of `resample_labelled_image`."""
        samples = list(self._samples)
        for window in iterate_windows(mask.shape, PANEL_SIDE_PX):
            class_counts = tuple(int(np.count_nonzero(mask[window][::4, ::4] == label)) for label in CLASS_LABELS)
            if any(class_counts) and min(mask[window].shape) >= MIN_SIDE_PX:
                samples.append(_Sample(class_counts, image[window], mask[window]))
        samples.sort(key=lambda sample: sorted(sample.class_counts), reverse=True)
        # Where no square has both classes, each class is still shown.
        indices = list(range(len(samples)))[:MAX_ROW_COUNT]
        for label in CLASS_LABELS:
            label_indices = [index for index, sample in enumerate(samples) if sample.class_counts[label]]
            if label_indices and label_indices[0] >= MAX_ROW_COUNT:
                indices[-1] = label_indices[0]
        self._samples = [
            _Sample(samples[index].class_counts, samples[index].image.copy(), samples[index].mask.copy())
            for index in indices
        ]

    def write(self, path: Path, model: CellModel) -> None:
        """Write nothing if no region was large enough."""
        if not self._samples:
            return
        gsd_m = SAMPLING_GSD_M * model.cell_size_m / CELL_SIZE_M
        column_px = max(sample.mask.shape[1] for sample in self._samples) + GAP_PX
        height_px = 2 * HEADING_HEIGHT_PX + sum(len(sample.mask) + GAP_PX for sample in self._samples)
        page = np.full((height_px, max(3 * column_px, len(LEGEND) * LEGEND_SPACING_PX), 3), WHITE, np.uint8)
        for column, heading in enumerate((f"Image, {(column_px - GAP_PX) * gsd_m:.1f} m wide", "Labels", "Model")):
            _draw_text(page, heading, column * column_px + 8, 0)
        top = HEADING_HEIGHT_PX
        for _, image, mask in self._samples:
            predicted_mask = score_image(model, ImageSource.from_image("The preview", image, gsd_m)).render_mask(
                mask.shape
            )
            panels = (
                image,
                draw_overlay(image, mask, LABEL_COLOURS),
                draw_overlay(image, predicted_mask, PREDICTION_COLOURS),
            )
            for column, panel in enumerate(panels):
                page[top:, column * column_px :][: len(panel), : panel.shape[1]] = panel
            top += len(mask) + GAP_PX
        for index, (text, colour) in enumerate(LEGEND.items()):
            left = index * LEGEND_SPACING_PX + 8
            page[top + 6 : top + 26, left : left + 20] = colour
            _draw_text(page, text, left + 26, top)
        path.write_bytes(cv2.imencode(".jpg", page)[1].tobytes())


def _draw_text(page: np.ndarray, text: str, left: int, top: int) -> None:
    cv2.putText(page, text, (left, top + 22), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (0, 0, 0), 1, cv2.LINE_AA)
