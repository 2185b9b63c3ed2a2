"""Classification datasets: a directory of images per class, with an optional groups.csv and dataset.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from edge.common.config_loader import load_config
from edge.common.config_model import ConfigModel
from edge.common.errors import InputError
from ground.datasets.group_sheet import HELD_OUT_SPLITS, TRAINING_SPLITS, read_annotations
from ground.datasets.images import IMAGE_SUFFIXES, list_files, read_image
from ground.datasets.radiometry import Radiometry
from models.callbacks import LogCallback, discard_message
from models.grading.grader import NITROGEN_LABELS, UNKNOWN

GROUP_SHEET_NAMES = ("groups.csv", "groups.xlsx")
METADATA_FILE_NAME = "dataset.yaml"
MANUAL_PAGE = "docs/guides/training.md"
TIFF_SUFFIXES = (".tif", ".tiff")
MAX_CLASSES = 100
MAX_TIFF_VALUES = 1 << 28

Metres = Annotated[float, Field(gt=0, le=1000)]


class DatasetMetadata(ConfigModel):
    """The contents of dataset.yaml. The field names are its keys."""

    version: int = Field(default=1, ge=1, le=1)
    footprint_m: Metres | None = None  # the side of the square of ground in one image
    gsd_m: Metres | None = None
    crop: str | None = None
    bands: list[str] | None = None  # the names of the TIFFs' bands, in order
    labels: list[str] | None = None  # grades from lowest to highest
    source: str | None = None
    trials: list[str] | None = None  # from `plots`; with several, a group is named TRIAL/PLOT
    measurement: Literal["spad", "nitrogen"] = "spad"  # the quantity that was graded
    soil_mask: bool = False  # features are measured on vegetation only
    radiometry: Radiometry | None = None  # None for plain 8-bit colour


@dataclass(frozen=True)
class ClassificationDataset:
    """The index of a dataset. Each array has an entry per image file."""

    directory: Path
    metadata: DatasetMetadata
    labels: tuple[str, ...]  # from the lowest grade to the highest, if their order is known
    files: np.ndarray  # of Path
    classes: np.ndarray  # indices into `labels`
    groups: np.ndarray  # of str; an image without a group has its own path as its group
    measurements: np.ndarray  # SPAD, or NaN
    is_held_out: np.ndarray  # its split is validation or test
    is_test: np.ndarray

    def __len__(self) -> int:
        return len(self.files)

    def select_subset(self, mask: np.ndarray) -> "ClassificationDataset":
        return replace(
            self,
            files=self.files[mask],
            classes=self.classes[mask],
            groups=self.groups[mask],
            measurements=self.measurements[mask],
            is_held_out=self.is_held_out[mask],
            is_test=self.is_test[mask],
        )


def open_dataset(directory: Path, min_classes: int = 2, log: LogCallback = discard_message) -> ClassificationDataset:
    """Index a dataset without reading its images. `log` receives the sheet and columns that were read."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Pass the one that has a subdirectory of images per class.")
    files = list_files(directory)
    top_level_files = {path.name.lower(): path for path in files if path.parent == directory}
    image_files = [path for path in files if _is_class_image(path.relative_to(directory))]
    class_names = [path.relative_to(directory).parts[0] for path in image_files]
    _validate_class_names(directory, list(dict.fromkeys(class_names)), min_classes)
    metadata = read_dataset_metadata(top_level_files, MANUAL_PAGE)
    relative_paths = [path.relative_to(directory).as_posix() for path in image_files]
    annotations = read_annotations(find_group_sheet(top_level_files), relative_paths, log)
    labels = _sort_labels(np.array(class_names), annotations.measurements, metadata)
    return ClassificationDataset(
        directory=directory,
        metadata=metadata,
        labels=labels,
        files=np.array(image_files),
        classes=np.array([labels.index(name) for name in class_names]),
        groups=annotations.groups,
        measurements=annotations.measurements,
        is_held_out=annotations.is_held_out,
        is_test=annotations.is_test,
    )


def read_dataset_metadata(top_level_files: Mapping[str, Path], manual_page: str) -> DatasetMetadata:
    """Read dataset.yaml if `top_level_files`, which is keyed by lower-case name, has one."""
    if METADATA_FILE_NAME not in top_level_files:
        return DatasetMetadata()
    return load_config(top_level_files[METADATA_FILE_NAME], DatasetMetadata, "Dataset", manual_page)


def find_group_sheet(top_level_files: Mapping[str, Path]) -> Path | None:
    return next((top_level_files[name] for name in GROUP_SHEET_NAMES if name in top_level_files), None)


def get_source_name(directory: Path, metadata: DatasetMetadata) -> str:
    """Return the name under which a model file records this dataset."""
    return metadata.source or directory.resolve().name or "pictures"


def read_bands(path: Path) -> np.ndarray:
    """Read a (rows, columns, bands) array: a TIFF's own bands and data type, or else red, green and blue."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return read_image(path)[..., ::-1]
    from ground.geo.geotiff import open_geotiff

    with open_geotiff(path) as tiff:
        if tiff.count * tiff.height * tiff.width > MAX_TIFF_VALUES:
            raise InputError(f"Image {path} is too large for a sample. Split it with `sprayline plots`.")
        return np.moveaxis(tiff.read(), 0, -1)


def read_bgr_image(path: Path, metadata: DatasetMetadata) -> np.ndarray:
    """Read an image as uint8 BGR, the format of a flight camera. `metadata.bands` names a TIFF's bands."""
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return read_image(path)
    bands = read_bands(path)
    band_count = bands.shape[2]
    band_names = [name.lower() for name in metadata.bands or ("red", "green", "blue")][:band_count]
    if not {"blue", "green", "red"} <= set(band_names):
        raise InputError(
            f"Image {path} lacks a red, green or blue band. Check it, and `bands` in {METADATA_FILE_NAME}."
        )
    bgr = bands[..., [band_names.index(name) for name in ("blue", "green", "red")]]
    if bands.dtype == np.uint16 and band_count <= 4:
        return _convert_16_bit_tiff(path, bgr)
    is_in_range = (((bgr >= 0) & (bgr <= 255)) | np.isnan(bgr)).all()
    is_reflectance = bgr.dtype.kind == "f" and np.nanmax(bgr) <= 2
    if not is_in_range or is_reflectance:
        raise InputError(
            f"Image {path} has {band_count} bands of {bands.dtype}, and a network takes 8-bit colour. "
            "Use `sprayline features` for multispectral images."
        )
    return np.asarray(np.nan_to_num(bgr).astype(np.uint8, order="C"))


def _convert_16_bit_tiff(path: Path, bgr: np.ndarray) -> np.ndarray:
    """Scale by the bit depth that the file states. 12 bits that are stored as 16 would be almost black."""
    from ground.geo.geotiff import open_geotiff

    with open_geotiff(path) as tiff:
        bit_count = int(tiff.tags(1, ns="IMAGE_STRUCTURE").get("NBITS", 16))
    if bit_count == 16 and 0 < bgr.max() < 1 << 14:
        raise InputError(
            f"Image {path} has values up to {bgr.max()}, which do not fit its 16 bits, so its white level is unknown. "
            "Export it with 8 bits, or cut it from its mosaic with `sprayline plots --white`."
        )
    return np.asarray(bgr >> (bit_count - 8)).astype(np.uint8, order="C")


def _is_class_image(relative_path: Path) -> bool:
    is_in_subdirectory = len(relative_path.parts) > 1
    is_resource_fork = "__MACOSX" in relative_path.parts
    return relative_path.suffix.lower() in IMAGE_SUFFIXES and is_in_subdirectory and not is_resource_fork


def _validate_class_names(directory: Path, names: list[str], min_classes: int) -> None:
    if len(names) < min_classes:
        contents = f"only the class {names[0]}" if names else "no class directories with images"
        raise InputError(f"{directory} has {contents}. Add a directory of images per class, such as low and high.")
    if len(names) > MAX_CLASSES:
        raise InputError(f"{directory} has {len(names)} classes. The limit is {MAX_CLASSES}.")
    lower_names = {name.lower() for name in names}
    if UNKNOWN in lower_names:
        raise InputError(f"{directory} has a class named {UNKNOWN}, which is a reserved label. Rename it.")
    if len(lower_names) < len(names):
        raise InputError(f"{directory} has class directories whose names differ only in letter case. Merge them.")
    is_other_layout = lower_names <= TRAINING_SPLITS | HELD_OUT_SPLITS or lower_names == {"images", "masks"}
    if len(names) > 1 and is_other_layout:
        raise InputError(
            f"{directory} contains {' and '.join(names)}, not classes. Pass the parent of the class directories."
        )


def _sort_labels(class_names: np.ndarray, measurements: np.ndarray, metadata: DatasetMetadata) -> tuple[str, ...]:
    """Return the distinct `class_names`, ordered by dataset.yaml, as nitrogen grades, by SPAD, or else as found."""
    labels: list[str] = list(dict.fromkeys(class_names.tolist()))
    for grades in (metadata.labels or [], NITROGEN_LABELS):
        ranks = {grade.lower(): rank for rank, grade in enumerate(grades)}
        if all(label.lower() in ranks for label in labels):
            return tuple(sorted(labels, key=lambda label: ranks[label.lower()]))
    is_measured = np.isfinite(measurements)
    if set(class_names[is_measured]) == set(labels):
        medians = {label: float(np.median(measurements[is_measured & (class_names == label)])) for label in labels}
        return tuple(sorted(labels, key=lambda label: medians[label]))
    return tuple(labels)
