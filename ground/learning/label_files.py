"""Pairing of the images in a directory with their label files: masks, Labelme, COCO or YOLO."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from edge.common.errors import InputError
from ground.datasets.images import IMAGE_SUFFIXES
from ground.learning.class_names import ClassNameFiles
from ground.learning.label_map import SprayLabelMap
from ground.learning.labelled_image import LabelledImage
from ground.learning.masks import read_image_and_mask

MASK_SUFFIX = ".mask.png"
JSON_PROBE_BYTES = 64 << 20
# Exports keep images and labels in parallel trees, which differ in one directory name from each of these sets.
IMAGE_DIRECTORY_NAMES = {"images", "image", "img", "imgs", "jpegimages"}
LABEL_DIRECTORY_NAMES = {"labels", "label", "masks", "mask", "annotations", "segmentationclass", "segmentationclasspng"}
_MASK_STEM_PATTERN = re.compile(r"(.+)[._-](?:mask|label)")


def find_labelled_images(directory: Path, files: Sequence[Path], label_map: SprayLabelMap) -> list[LabelledImage]:
    """An image with labels in several formats takes the first of: mask, Labelme, COCO, YOLO."""
    class_names = ClassNameFiles(files)
    image_paths = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES and not is_mask_name(path)]
    labelled_images = _find_masked_images(directory, files, image_paths, label_map, class_names)
    masked_stems = {image.path.with_suffix("") for image in labelled_images}
    json_paths = [path for path in files if path.suffix.lower() == ".json" and path.with_suffix("") not in masked_stems]
    annotated_images = _find_json_images(json_paths, image_paths, label_map)
    labelled_images += [image for image in annotated_images if image.path.with_suffix("") not in masked_stems]
    used_paths = {path for image in labelled_images for path in (image.image_path, image.label_path)}
    unlabelled_paths = [path for path in image_paths if path not in used_paths]
    return labelled_images + _find_yolo_images(directory, files, unlabelled_paths, label_map, class_names)


def is_mask_name(path: Path) -> bool:
    return path.name.lower().endswith(MASK_SUFFIX)


def _get_pairing_key(directory: Path, path: Path, stem: str) -> tuple[str, ...]:
    """Return a key that an image shares with its label file."""
    names = [name.lower() for name in path.parent.relative_to(directory).parts]
    return *(name for name in names if name not in IMAGE_DIRECTORY_NAMES | LABEL_DIRECTORY_NAMES), stem.lower()


def _get_masked_stem(directory: Path, path: Path) -> str | None:
    """Return the stem of the image that `path` would be the mask of, or None if it is not named like a mask."""
    if path.suffix.lower() not in (".png", ".tif", ".tiff"):
        return None
    if match := _MASK_STEM_PATTERN.fullmatch(path.stem.lower()):
        return match[1]
    if path.name == "label.png":  # Labelme exports a directory for each image
        return "img"
    is_in_label_directory = any(name.lower() in LABEL_DIRECTORY_NAMES for name in path.relative_to(directory).parts)
    return path.stem if is_in_label_directory else None


def _find_masked_images(
    directory: Path,
    files: Sequence[Path],
    image_paths: Sequence[Path],
    label_map: SprayLabelMap,
    class_names: ClassNameFiles,
) -> list[LabelledImage]:
    mask_paths = {path for path in files if _get_masked_stem(directory, path)}
    candidates_by_key: dict[tuple[str, ...], list[Path]] = {}
    for path in sorted(mask_paths, key=lambda path: (not is_mask_name(path), path)):
        key = _get_pairing_key(directory, path, _get_masked_stem(directory, path) or "")
        candidates_by_key.setdefault(key, []).append(path)
    labelled_images = []
    for image_path in image_paths:
        candidates = candidates_by_key.get(_get_pairing_key(directory, image_path, image_path.stem), [])
        # An image in a label directory is a photograph only if it has a mask of its own beside it.
        candidates_beside = [path for path in candidates if path.parent == image_path.parent and is_mask_name(path)]
        if candidates_beside or (candidates and image_path not in mask_paths):
            mask_path = (candidates_beside or candidates)[0]
            candidates.remove(mask_path)
            has_standard_values = is_mask_name(mask_path) and not label_map.custom_labels
            names = {} if has_standard_values else class_names.get_names(mask_path)
            read = partial(read_image_and_mask, image_path, mask_path, label_map, names)
            labelled_images.append(LabelledImage(image_path, mask_path, read))
    for candidates in candidates_by_key.values():
        for unpaired_mask in filter(is_mask_name, candidates):
            raise InputError(f"Mask {unpaired_mask} has no image of the same name. Add the image or remove the mask.")
    return labelled_images


def _find_json_images(
    json_paths: Sequence[Path], image_paths: Sequence[Path], label_map: SprayLabelMap
) -> list[LabelledImage]:
    labelme_paths = []
    coco_paths = []
    for path in json_paths:
        with path.open("rb") as file:
            content = file.read(JSON_PROBE_BYTES).replace(b"\0", b"")  # UTF-16 has a zero byte in each ASCII character
        if b'"annotations"' in content and (b'"file_name"' in content or b'"category_id"' in content):
            coco_paths.append(path)
        elif b'"shapes"' in content:
            labelme_paths.append(path)
    if not (labelme_paths or coco_paths):
        return []
    from ground.learning.coco import find_coco_images
    from ground.learning.labelme import pair_with_images, read_labelme

    labelled_images = [
        LabelledImage(image_path, path, partial(read_labelme, image_path, path, label_map))
        for image_path, path in pair_with_images(labelme_paths, image_paths, label_map)
    ]
    labelme_image_paths = {image.image_path for image in labelled_images}
    coco_images: dict[Path, LabelledImage] = {}
    for path in coco_paths:
        for image in find_coco_images(path, image_paths, label_map):
            if image.path in coco_images:
                raise InputError(
                    f"{image.path} is listed in both {coco_images[image.path].label_path} and {path}. "
                    "Remove one of the two entries."
                )
            coco_images[image.path] = image
    return labelled_images + [image for image in coco_images.values() if image.path not in labelme_image_paths]


def _find_yolo_images(
    directory: Path,
    files: Sequence[Path],
    image_paths: Sequence[Path],
    label_map: SprayLabelMap,
    class_names: ClassNameFiles,
) -> list[LabelledImage]:
    text_paths = {_get_pairing_key(directory, path, path.stem): path for path in files if path.suffix.lower() == ".txt"}
    pairs = [
        (image_path, text_paths[key])
        for image_path in image_paths
        if (key := _get_pairing_key(directory, image_path, image_path.stem)) in text_paths
    ]
    if not pairs:
        return []
    from ground.learning.yolo import is_yolo_file, read_yolo_image

    if not any(is_yolo_file(path) for _, path in pairs):
        return []
    return [
        LabelledImage(
            image_path, path, partial(read_yolo_image, image_path, path, class_names.get_names(path), label_map)
        )
        for image_path, path in pairs
    ]
