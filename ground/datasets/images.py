"""The readers of users' image and mask files, and the listing of a directory of them."""

import re
import warnings
from pathlib import Path

import cv2
import numpy as np

from edge.common.errors import InputError
from models.stderr import suppress_stderr

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"})
MAX_DIRECTORY_ENTRIES = 200_000
MAX_MASK_PIXELS = 1 << 26
LOSSLESS_MASK_FORMATS = ("PNG", "TIFF", "BMP", "WEBP")

_JPEG_START_OF_IMAGE = b"\xff\xd8"
_JPEG_START_OF_SCAN = b"\xff\xda"
_JPEG_END_OF_IMAGE = b"\xff\xd9"


def list_files(directory: Path) -> list[Path]:
    """List the files in and below `directory` in natural order (2 before 10), ignoring hidden ones."""
    if not directory.is_dir():
        raise InputError(f"{directory} is not a directory. Pass the directory that contains the images or videos.")
    files = []
    for entry_count, path in enumerate(directory.rglob("*")):
        if entry_count == MAX_DIRECTORY_ENTRIES:
            raise InputError(f"{directory} contains more than {MAX_DIRECTORY_ENTRIES} files. Pass a subdirectory.")
        is_hidden = any(part.startswith(".") for part in path.relative_to(directory).parts)
        if path.is_file() and not is_hidden:
            files.append(path)
    return sorted(files, key=_make_natural_sort_key)


def read_image(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """Read an image with OpenCV's `flags`. The default gives uint8 BGR, rotated according to its EXIF tag."""
    return decode_image(path.read_bytes(), path, flags)


def decode_image(content: bytes, name: Path | str, flags: int = cv2.IMREAD_COLOR) -> np.ndarray:
    """Decode the bytes of an image file. `name` identifies the file in the error message."""
    with suppress_stderr():
        image = cv2.imdecode(np.frombuffer(content, np.uint8), flags) if content else None
    if image is None or _is_truncated_jpeg(content):
        raise InputError(f"Image {name} is empty, truncated or not an image. Copy it again or remove it.")
    return image


def read_mask(path: Path, *, resolve_grey_palette: bool = False) -> np.ndarray:
    """Read a label mask as a (rows, columns) uint8 array.

    An indexed image gives its palette indices, which OpenCV cannot read. With `resolve_grey_palette`, one whose
    pixels are all grey gives its grey levels instead, because PNG optimisers re-encode greyscale masks in that form.
    """
    from PIL import Image

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # the size is checked here
            with Image.open(path, formats=LOSSLESS_MASK_FORMATS) as image:
                if image.width * image.height > MAX_MASK_PIXELS:
                    raise InputError(f"Mask {path} exceeds {MAX_MASK_PIXELS >> 20} megapixels. Split it into tiles.")
                bands = np.atleast_3d(np.array(image))
                if resolve_grey_palette and image.mode == "P":
                    colours = np.array(image.convert("RGBA"))[..., :3]
                    if (colours == colours[..., :1]).all():
                        bands = colours
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(
            f"Mask {path} is truncated or is not a PNG or TIFF. Save it as PNG, because JPEG alters the values."
        ) from error
    if bands.shape[2] in (2, 4) and np.ptp(bands[..., -1]) and (bands[..., :-1] == bands[0, 0, :-1]).all():
        raise InputError(f"Mask {path} has its shapes only in its transparency. Save it as a greyscale or indexed PNG.")
    mask = bands[..., 0].astype(np.uint8)
    bands_without_alpha = bands[..., :3] if bands.shape[2] > 2 else bands[..., :1]
    if not (bands_without_alpha == mask[..., None]).all():
        raise InputError(
            f"Mask {path} does not have one value from 0 to 255 per pixel. Save it as a greyscale or indexed PNG."
        )
    return mask


def _is_truncated_jpeg(content: bytes) -> bool:
    """Detect a missing end marker after the last scan. OpenCV 4 would silently fill the missing rows with grey."""
    is_jpeg = content.startswith(_JPEG_START_OF_IMAGE)
    return is_jpeg and content.rfind(_JPEG_END_OF_IMAGE) < content.rfind(_JPEG_START_OF_SCAN)


def _make_natural_sort_key(path: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), str(path).lower())
