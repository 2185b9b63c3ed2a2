"""The model of a painting: a quick fit for the preview, and a scored one to save."""

from functools import lru_cache
from itertools import chain
from pathlib import Path
from statistics import median

import numpy as np

from edge.common.errors import InputError
from edge.common.output_files import staged_output_file
from ground.learning.model_settings import ModelSettings
from ground.learning.options import DEFAULT_STRIDE, DEFAULT_WINDOW
from ground.learning.painting.document import Painting
from ground.learning.painting.images import open_painted_image
from ground.learning.painting.sampling import PaintedBlock, list_painted_blocks, sample_block
from ground.learning.training_set import FOLD_COUNT, Folds
from models.errors import ModelError
from models.fit.cell_classifier import fit_cell_classifier
from models.fit.cell_samples import CLASS_LABELS, CLASS_NAMES, SPRAY, RegionSamples
from models.spray.cell_classifier import CellClassifier
from models.spray.fallow_preset import FallowPreset
from models.spray.quality import MIN_BALANCED_ACCURACY, get_balanced_accuracy
from models.spray.serialization import save_classifier

# The first few strokes are sampled repeatedly, with other augmentations, until they give enough cells to fit.
TARGET_CELLS_PER_CLASS = 800
MAX_SAMPLING_PASS_COUNT = 8


class TooFewStrokesError(InputError):
    """More must be painted before there is a model."""


def fit_painting(painting: Painting, *, is_scored: bool = False) -> CellClassifier | FallowPreset:
    """With `is_scored`, the fit is longer, has held-out scores, and adapts the object detector to this ground."""
    if painting.mode == "field":
        settings = ModelSettings.from_options(False, None, None, None, painting.sensitivity)
    else:
        distances_m = painting.min_size_m, painting.lead_m, painting.trail_m
        settings = ModelSettings.from_options(True, *distances_m, painting.sensitivity)
    if painting.mode == "fallow":
        preset = FallowPreset()
        return settings.apply_to_model(preset, preset.cell_size_m)
    brushes = {stroke.brush for image in painting.images for stroke in image.strokes}
    for class_name in CLASS_NAMES[::-1]:
        if class_name not in brushes:
            raise TooFewStrokesError(f"Paint some {class_name} ground.")
    cell_size_m = settings.select_cell_size_m(_compute_median_gsd_m(painting))
    blocks = list_painted_blocks(painting.images, cell_size_m, is_spot=painting.mode == "spot")
    return settings.apply_to_model(_fit_blocks(blocks, cross_validate=is_scored), cell_size_m)


def save_painted_model(painting: Painting, path: Path, overwrite: bool) -> float | None:
    """Return the held-out balanced accuracy, if there is one. As in `learn`, a poor model is not saved."""
    model = fit_painting(painting, is_scored=True)
    held_out_accuracy = get_balanced_accuracy(model)
    accuracy = model.scores.get("training_balanced_accuracy") if held_out_accuracy is None else held_out_accuracy
    if isinstance(model, CellClassifier) and (accuracy or 0) < MIN_BALANCED_ACCURACY:
        raise InputError(
            f"The model was not saved: its balanced accuracy on the strokes is {accuracy or 0:.2f}, and the minimum "
            f"is {MIN_BALANCED_ACCURACY:g}. Erase strokes that cross onto the other class, and paint in more places."
        )
    with staged_output_file(path, overwrite) as staged_path:
        save_classifier(staged_path, model)
    return held_out_accuracy


def _compute_median_gsd_m(painting: Painting) -> float:
    gsds_m = []
    for image in painting.images:
        if image.strokes:
            with open_painted_image(image) as source:
                gsds_m.append(source.size_m[1] / source.shape[1])
    return median(gsds_m)


@lru_cache(maxsize=8)  # for undo, and for changes of the view and the sensitivity
def _fit_blocks(blocks: tuple[PaintedBlock, ...], cross_validate: bool) -> CellClassifier:
    regions_by_block = [[sample_block(block, seed=0)] for block in blocks]
    for seed in range(1, MAX_SAMPLING_PASS_COUNT):
        cell_counts = np.reshape([_count_class_cells(regions) for regions in regions_by_block], (-1, 2))
        is_scarce = cell_counts.sum(axis=0) < TARGET_CELLS_PER_CLASS
        for index in np.flatnonzero(cell_counts[:, is_scarce].any(axis=1)):
            regions_by_block[index].append(sample_block(blocks[index], seed))
    # Blocks are dealt in order of their spray fraction, so that each fold has both classes where that is possible.
    regions_by_block = [regions for regions in regions_by_block if any(_count_class_cells(regions))]
    regions_by_block.sort(key=lambda regions: _count_class_cells(regions)[SPRAY] / sum(_count_class_cells(regions)))
    folds: Folds = [list(chain(*regions_by_block[index::FOLD_COUNT])) for index in range(FOLD_COUNT)]
    try:
        return fit_cell_classifier(folds, DEFAULT_STRIDE, DEFAULT_WINDOW, cross_validate)
    except ModelError:
        class_name = CLASS_NAMES[np.argmin(_count_class_cells(list(chain(*folds))))]
        raise TooFewStrokesError(f"Paint more {class_name} ground, with a wider brush if it fits.") from None


def _count_class_cells(regions: list[RegionSamples]) -> list[int]:
    return [sum(int(np.sum(region.augmented.is_spray == label)) for region in regions) for label in CLASS_LABELS]
