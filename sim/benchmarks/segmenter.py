"""Measure the speed of segmenters on one image, and the memory of `sprayline predict` on large orthomosaics."""

import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ground.geo.geotiff import create_geotiff
from models.bundle import open_bundle
from models.segmentation.segmenter import TRAINED_KIND, Segmenter, load_segmenter
from sim.benchmarks.resource_usage import ProcessUsage, measure_python_process
from sim.datasets.rapeseed import GSD_M, RapeseedTrial

# One tile in flight; and an image that an int8 network processes in tiles, but torch processes whole.
IMAGE_SIDES_PX = (256, 736)
NITROGEN_RATE_KG_HA = 50
MOSAIC_PLOT_SIDE_PX = 500
MOSAIC_CRS = "EPSG:32633"
MOSAIC_AFFINE = (GSD_M, 0, 500_000, 0, -GSD_M, 5_000_000)


class SegmenterTiming(NamedTuple):
    side_px: int
    model_path: Path
    median_ms: float
    speed_up: float  # over the first model


def compare_segmenter_speeds(model_paths: Sequence[Path], round_count: int) -> Iterator[SegmenterTiming]:
    """Measure CPU time on one thread, in interleaved rounds. Each model may be trained (float) or exported (int8)."""
    from models.train.baseline import use_single_thread

    with use_single_thread():
        segmenters = [_load_float_or_int8_segmenter(path) for path in model_paths]
        for side_px in IMAGE_SIDES_PX:
            image = _render_plot_image(side_px)
            times_ms = [[_time_prediction_ms(segmenter, image) for segmenter in segmenters] for _ in range(round_count)]
            medians_ms = np.median(times_ms, axis=0).tolist()
            for path, median_ms in zip(model_paths, medians_ms, strict=True):
                yield SegmenterTiming(side_px, path, median_ms, speed_up=medians_ms[0] / median_ms)


def measure_mosaic_prediction(model_path: Path, side_px: int) -> ProcessUsage:
    """Measure the whole of `sprayline predict` on a square orthomosaic of `side_px`."""
    load_segmenter(model_path)  # raises ModelError before the orthomosaic is written
    with tempfile.TemporaryDirectory() as directory:
        mosaic_path = Path(directory, "mosaic.tif")
        _write_tiled_mosaic(mosaic_path, side_px)
        arguments = ["predict", model_path, mosaic_path, "--out", Path(directory, "out")]
        return measure_python_process("-m", "sprayline", *arguments)


def _load_float_or_int8_segmenter(path: Path) -> Segmenter:
    from models.train.segmenter_trainer import load_float_segmenter

    with open_bundle(path) as bundle:
        return load_float_segmenter(bundle) if bundle.kind == TRAINED_KIND else load_segmenter(path)


def _time_prediction_ms(segmenter: Segmenter, image: np.ndarray) -> float:
    started_s = time.process_time()
    segmenter.predict_mask(image)
    return 1e3 * (time.process_time() - started_s)


def _render_plot_image(side_px: int) -> np.ndarray:
    return RapeseedTrial.from_rates(1, np.array([[NITROGEN_RATE_KG_HA]]), side_px).image


def _write_tiled_mosaic(path: Path, side_px: int) -> None:
    """Repeat one plot over the orthomosaic. It is written in strips, so it need not fit in memory."""
    plot_rgb = _render_plot_image(MOSAIC_PLOT_SIDE_PX).transpose(2, 0, 1)[::-1]  # (bands, rows, columns)
    strip = np.tile(plot_rgb, side_px // MOSAIC_PLOT_SIDE_PX + 1)[..., :side_px]
    with create_geotiff(
        path, shape=(side_px, side_px), band_count=3, dtype="uint8", affine=MOSAIC_AFFINE, crs=MOSAIC_CRS
    ) as dataset:
        for top_row in range(0, side_px, MOSAIC_PLOT_SIDE_PX):
            row_count = min(MOSAIC_PLOT_SIDE_PX, side_px - top_row)
            dataset.write(strip[:, :row_count], window=((top_row, top_row + row_count), (0, side_px)))
