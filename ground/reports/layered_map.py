"""A map with switchable layers, for `templates/map.html`. In SVG, x is metres east and y is metres south."""

import base64
import math
import struct
import zlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ground.geo.local_grid import LocalGrid

MAX_LAYER_PIXELS = 4e6  # a phone must hold every layer decoded
PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"


class SvgElement(NamedTuple):
    tag: str
    attributes: Mapping[str, object]
    tooltip: str = ""


class DoseRamp(NamedTuple):
    colours: Sequence[str]
    low_l_ha: float
    high_l_ha: float


@dataclass(frozen=True)
class MapLayer:
    """A layer with an `overlay_colour` has a checkbox. The others are fills, of which one is shown at a time."""

    id: str
    label: str
    elements: Sequence[SvgElement]
    overlay_colour: str | None = None
    swatches: Mapping[str, str] = field(default_factory=dict)  # a fill's legend: colour by label
    ramp: DoseRamp | None = None
    is_visible: bool = True


@dataclass(frozen=True)
class LayeredMap:
    layers: Sequence[MapLayer]  # from bottom to top
    bounds_m: tuple[float, float, float, float]  # west, south, east, north

    @property
    def width_m(self) -> float:
        return self.bounds_m[2] - self.bounds_m[0]

    @property
    def view_box(self) -> str:
        west_m, south_m, _, north_m = self.bounds_m
        return " ".join(f"{value:.2f}" for value in (west_m, -north_m, self.width_m, north_m - south_m))


def encode_data_url(content: bytes, image_format: str) -> str:
    return f"data:image/{image_format};base64," + base64.b64encode(content).decode()


def build_path_element(polylines_m: Iterable[np.ndarray], attributes: Mapping[str, object]) -> SvgElement:
    """Each polyline has rows of north and east."""
    subpaths = (
        "M" + " ".join(f"{east_m:.2f},{-north_m:.2f}" for north_m, east_m in polyline.tolist())
        for polyline in polylines_m
        if len(polyline)
    )
    return SvgElement("path", {**attributes, "d": "".join(subpaths)})


def build_box_attributes(north_m: float, west_m: float, height_m: float, width_m: float) -> dict[str, str]:
    return {"x": f"{west_m:.2f}", "y": f"{-north_m:.2f}", "width": f"{width_m:.2f}", "height": f"{height_m:.2f}"}


def compute_cell_stride(grid: LocalGrid) -> int:
    """Return the number of cells per pixel along each axis."""
    return math.ceil(math.sqrt(math.prod(grid.shape) / MAX_LAYER_PIXELS))


def build_raster_element(grid: LocalGrid, codes: np.ndarray, colours: Sequence[str]) -> SvgElement:
    """`codes` is already subsampled by the cell stride. Code 0 is transparent, and code n has `colours[n - 1]`."""
    height_m, width_m = np.multiply(codes.shape, grid.cell_size_m * compute_cell_stride(grid))
    box = build_box_attributes(grid.north_m, grid.west_m, height_m, width_m)
    url = encode_data_url(_encode_indexed_png(codes, colours), "png")
    return SvgElement("image", {"class": "cells", **box, "href": url})


def _encode_indexed_png(codes: np.ndarray, colours: Sequence[str]) -> bytes:
    """OpenCV cannot write a palette, and a full-colour PNG is several times larger and slower."""
    rgba_colours = [colour[1:].ljust(8, "f") for colour in ("#00000000", *colours)]
    palette = np.array([list(bytes.fromhex(colour)) for colour in rgba_colours], np.uint8)
    scanlines = np.pad(codes.astype(np.uint8, copy=False), ((0, 0), (1, 0)))  # each starts with filter type 0
    chunks = (
        b"IHDR" + struct.pack(">IIBBBBB", codes.shape[1], len(codes), 8, 3, 0, 0, 0),
        b"PLTE" + palette[:, :3].tobytes(),
        b"tRNS" + palette[:, 3].tobytes(),
        b"IDAT" + zlib.compress(scanlines.data, 3),
        b"IEND",
    )
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return PNG_SIGNATURE + b"".join(framed)
