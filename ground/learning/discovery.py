"""Discovery of the inputs in a scouting directory: labelled images, class directories of frames, or class videos."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from edge.common.errors import InputError
from edge.common.video import VIDEO_SUFFIXES
from ground.datasets.images import IMAGE_SUFFIXES, list_files
from ground.learning.label_files import find_labelled_images
from ground.learning.label_map import SprayLabelMap, parse_class_name
from ground.learning.labelled_image import LabelledImage
from models.fit.cell_samples import CLASS_LABELS

PREVIEW_SUFFIX = ".preview.jpg"


@dataclass
class ScoutingInputs:
    """`frame_paths` and `video_paths` are indexed by class label."""

    labelled_images: list[LabelledImage] = field(default_factory=list)
    frame_paths: tuple[list[Path], list[Path]] = field(default_factory=lambda: ([], []))
    video_paths: tuple[list[Path], list[Path]] = field(default_factory=lambda: ([], []))
    ignored_paths: list[Path] = field(default_factory=list)

    @property
    def image_paths(self) -> list[Path]:
        return [*(image.path for image in self.labelled_images), *self.frame_paths[0], *self.frame_paths[1]]

    def read_labelled_images(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield each BGR image with its mask."""
        return (image.read() for image in self.labelled_images)


def find_scouting_inputs(directory: Path, label_map: SprayLabelMap | None = None) -> ScoutingInputs:
    files = [path for path in list_files(directory) if not path.name.endswith(PREVIEW_SUFFIX)]
    inputs = ScoutingInputs(find_labelled_images(directory, files, label_map or SprayLabelMap()))
    used_paths = {path for image in inputs.labelled_images for path in (image.image_path, image.label_path)}
    for path in files:
        is_video = path.suffix.lower() in VIDEO_SUFFIXES
        if path in used_paths or not (is_video or path.suffix.lower() in IMAGE_SUFFIXES):
            continue
        # Only the parent directory counts, so that spray/takeoff/ is of neither class.
        label = parse_class_name(path.parent.name) if path.parent != directory else None
        if is_video and label is None:
            label = parse_class_name(path.stem)
        if label is None:
            inputs.ignored_paths.append(path)
        elif is_video:
            inputs.video_paths[label].append(path)
        else:
            inputs.frame_paths[label].append(path)
    has_both_classes = all(inputs.frame_paths[label] or inputs.video_paths[label] for label in CLASS_LABELS)
    if not (inputs.labelled_images or has_both_classes):
        raise InputError(
            f"{directory} does not contain both classes. Provide NAME.jpg with NAME.mask.png or with Labelme, COCO or "
            "YOLO labels, or directories of frames named spray and non-spray, or videos named spray.mp4 and "
            "non-spray.mp4."
        )
    return inputs
