"""The reader of label masks, in which each pixel's value or palette index is its class."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from edge.common.errors import InputError
from ground.datasets.images import read_image, read_mask
from ground.learning.label_map import SprayLabelMap
from models.fit.cell_samples import NON_SPRAY, SPRAY, UNSURE


def read_image_and_mask(
    image_path: Path,
    mask_path: Path,
    label_map: SprayLabelMap | None = None,
    class_names: Mapping[int, str] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Some labelling tools apply an image's EXIF rotation and some do not. The mask's size tells which one did."""
    image = read_image(image_path)
    mask = read_mask(mask_path, resolve_grey_palette=True)
    unrotated_image = read_image(image_path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
    if unrotated_image.shape == image.shape and not np.array_equal(unrotated_image, image):
        raise InputError(
            f"Image {image_path} has an EXIF rotation that makes the orientation of its mask ambiguous. "
            "Save it without the tag, in the orientation of its mask."
        )
    if unrotated_image.shape[:2] == mask.shape:
        image = unrotated_image
    if mask.shape != image.shape[:2]:
        raise InputError(
            f"Mask {mask_path} is {mask.shape[1]}x{mask.shape[0]} but its image is {image.shape[1]}x{image.shape[0]}. "
            "Save them at one size."
        )
    return image, _convert_values(mask, mask_path, label_map or SprayLabelMap(), class_names or {})


def _convert_values(
    mask: np.ndarray, mask_path: Path, label_map: SprayLabelMap, class_names: Mapping[int, str]
) -> np.ndarray:
    """A value has its standard meaning unless an option or its class name gives it another."""
    default_labels = {NON_SPRAY: NON_SPRAY, UNSURE: UNSURE}
    if SPRAY not in class_names and not label_map.has_spray_number:
        default_labels[SPRAY] = SPRAY
    label_table = np.zeros(256, np.uint8)
    for value in np.flatnonzero(cv2.calcHist([mask], [0], None, [256], [0, 256])).tolist():
        label = label_map.get_class_label(value, class_names)
        # Value 0 is the unlabelled rest only if it has no name of its own.
        if label is None and (value != NON_SPRAY or is_background_name(class_names.get(value, ""))):
            label = default_labels.get(value)
        if label is None:
            name = f" ({class_names[value][:40]!r})" if value in class_names else ""
            raise InputError(
                f"Mask {mask_path} contains the value {value}{name}. Use 0 for non-spray, 1 for spray, 255 for unsure, "
                "or list it after --spray, --non-spray or --unsure."
            )
        label_table[value] = label
    return np.asarray(cv2.LUT(mask, label_table))


def is_background_name(name: str) -> bool:
    return name.strip("_ ").casefold() in ("", "background", "bg", "unlabeled", "unlabelled")
