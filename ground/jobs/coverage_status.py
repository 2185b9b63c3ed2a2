"""A raster of a job's ground: how often each cell was treated, or why it was not."""

import math
from functools import cached_property

import cv2
import numpy as np
import shapely

from calibration.geometry.position import to_xy_arrays
from edge.config.job import Job
from edge.core import events
from edge.core.events import SwathSegment
from edge.core.rasterize import iter_segment_batches
from edge.core.reasons import Reason
from edge.core.target_rate import TargetRates
from edge.job.directory import JobDirectory
from edge.job.journal_reader import JournalReader
from ground.geo.local_grid import LocalGrid

NOT_FLOWN = "not flown, or an interlock held"
# Why a cell was not treated. If several apply, the last in this tuple is retained.
UNTREATED_REASONS = (
    NOT_FLOWN,
    Reason.ALREADY_SPRAYED,
    Reason.NOT_PRESCRIBED,
    Reason.BOUNDARY,
    Reason.DOWNWIND_BUFFER,
    Reason.PUMP_STARTING,
    Reason.RATE_UNACHIEVABLE,
    Reason.GROUND_NOT_SEEN,
    Reason.UNKNOWN_GROUND,
    events.DRY,
    events.RETRACTED,
    Reason.NOT_CROP,
    Reason.TARGET_TOO_SMALL,
    Reason.HAZARD,
    events.UNCERTAIN,
    events.UNCOMMANDED,
)
REASON_CODES = {reason: code for code, reason in enumerate(UNTREATED_REASONS)}
PASS_INCREMENTS = {Reason.CROP: 1, events.DRY: -1}
MIN_CELL_SIZE_M = 0.1
MAX_CELL_COUNT = 12e6
GRID_PADDING_M = 5.0
MAX_MAPPED_DISTANCE_M = 200.0  # from the field's bounding box
MIN_MISSED_WIDTH_M = 0.45  # neighbouring nozzles wet any narrower gap


def build_job_grid(job: Job, wetted_positions: np.ndarray | None = None) -> LocalGrid:
    """Return a grid over the field, extended to those `wetted_positions` that are near it."""
    envelope = shapely.from_wkt(job.field_wkt).envelope
    if wetted_positions is not None:
        points = np.column_stack(to_xy_arrays(wetted_positions))
        bounds = np.reshape(envelope.bounds, (2, 2))
        is_near = (np.abs(points - points.clip(*bounds)) <= MAX_MAPPED_DISTANCE_M).all(axis=1)
        points = np.concatenate([bounds, points[is_near]])
        envelope = shapely.box(*points.min(axis=0), *points.max(axis=0))
    return LocalGrid.from_bounds(envelope.buffer(GRID_PADDING_M).bounds, MIN_CELL_SIZE_M, MAX_CELL_COUNT)


class CoverageStatus:
    """Every array has the grid's shape. Add all strips before reading a mask."""

    def __init__(self, grid: LocalGrid, job: Job | None) -> None:
        self.grid = grid
        self.job = job
        self.passes = np.zeros(grid.shape, np.int16)  # commanded passes, less those that proved dry
        self.reason_codes = np.zeros(grid.shape, np.uint8)  # indices into UNTREATED_REASONS

    def add_strips(self, strips: list[SwathSegment]) -> tuple[np.ndarray, np.ndarray]:
        """Return the strip index and the flat cell index of each cell that a strip covers."""
        strip_indices, cells = self.grid.find_swath_cells(strips)
        increments = np.array([PASS_INCREMENTS.get(strip.state, 0) for strip in strips], np.int16)
        reason_codes = np.array([REASON_CODES.get(strip.state, 0) for strip in strips], np.uint8)
        np.add.at(self.passes.ravel(), cells, increments[strip_indices])
        np.maximum.at(self.reason_codes.ravel(), cells, reason_codes[strip_indices])
        return strip_indices, cells

    @cached_property
    def allowed_mask(self) -> np.ndarray:
        """The cells that the job allows; without a job, those flown over while no interlock was active."""
        if self.job is None:
            return np.asarray((self.passes > 0) | (self.reason_codes > 0))
        return self.grid.rasterize_area(shapely.from_wkt(self.job.allowed_wkt))

    @cached_property
    def prescribed_l_ha(self) -> np.ndarray | None:
        """None unless the job has a prescription."""
        if not (self.job and self.job.dose and self.job.dose.prescription):
            return None
        rates = TargetRates(self.job.dose)
        row_count, column_count = self.grid.shape
        north_m = self.grid.compute_cell_centres_m(np.arange(row_count)[:, None], np.array(0)).real
        east_m = self.grid.compute_cell_centres_m(np.array(0), np.arange(column_count)).imag
        return rates.sample_prescription_l_ha(north_m, east_m).astype(np.float32)

    @property
    def is_selective(self) -> bool:
        """Whether ground without crop needs no dose. It does once the job is amended to `spray: everywhere`."""
        return self.job is None or self.job.spray == "crop"

    @property
    def uncommanded_mask(self) -> np.ndarray:
        """The cells under uncommanded flow, whether or not they were also treated."""
        return np.asarray(self.reason_codes == REASON_CODES[events.UNCOMMANDED])

    def compute_untreated_mask(self, reason: str) -> np.ndarray:
        return np.asarray((self.reason_codes == REASON_CODES[reason]) & (self.passes <= 0))

    def compute_pending_mask(self) -> np.ndarray:
        """Return the allowed cells that may need a dose and have certainly had none."""
        pending = self.allowed_mask & (self.passes <= 0) & ~self.uncommanded_mask
        if self.is_selective:
            pending &= ~self.compute_untreated_mask(Reason.NOT_CROP)
            pending &= ~self.compute_untreated_mask(Reason.TARGET_TOO_SMALL)
        pending &= ~self.compute_untreated_mask(events.UNCERTAIN)
        if self.prescribed_l_ha is not None:
            pending &= self.prescribed_l_ha > 0
        elif self.job and self.job.dose and self.job.dose.by_grade:
            pending &= ~self.compute_untreated_mask(Reason.NOT_PRESCRIBED)
        return np.asarray(pending)

    def compute_missed_mask(self) -> np.ndarray:
        """Return the pending cells, less gaps narrower than `MIN_MISSED_WIDTH_M`."""
        pending = self.compute_pending_mask()
        side = max(math.ceil(MIN_MISSED_WIDTH_M / self.grid.cell_size_m), 2)
        kernel = np.ones((side, side), np.uint8)
        eroded = cv2.erode(pending.view(np.uint8), kernel, anchor=(0, 0))
        return np.asarray(cv2.dilate(eroded, kernel, anchor=(side - 1, side - 1)).view(bool) & pending)


def load_coverage_status(directory: JobDirectory) -> CoverageStatus:
    """Read every journal of the job. Raises `InputError` if one is missing or corrupt."""
    directory.validate_journals_present()
    status = CoverageStatus(build_job_grid(directory.job), directory.job)
    for path in directory.list_journals():
        for batch in iter_segment_batches(JournalReader(path, directory)):
            status.add_strips(batch)
    return status
