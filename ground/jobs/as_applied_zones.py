"""The as-applied map as polygons: zones of similar dose, and patches of untreated ground."""

import math

import cv2
import numpy as np
import shapely

from ground.geo.feature import Feature
from ground.geo.grid import Grid
from ground.geo.zones import NO_DATA_CLASS, polygonize_cells, polygonize_grid
from ground.jobs.as_applied import CELL_STATE_NAMES, MISSED_REASON_LABELS, AsAppliedMap, CellState
from ground.jobs.volume_totals import BASES

MAX_VERTEX_COUNT = 80_000
MAX_PATCH_COUNT = 10_000
MIN_BLOCK_SIDE_CELLS = 2
DOSE_BAND_RATIO = 1.12
DOSE_BAND_COUNT = 31
METER_TOLERANCE = 0.1
METER_CATEGORY_COUNT = 4  # below the commanded dose, within tolerance, above it, unknown
UNDOSED_STATES = CellState.DRY, CellState.UNCERTAIN, CellState.UNCOMMANDED  # their indices are the first class codes


class BlockMap:
    """The map in square blocks of cells. A block is dosed if half of its cells are and none is in `UNDOSED_STATES`."""

    def __init__(self, applied: AsAppliedMap, grid: Grid, side_cells: int) -> None:
        self._side_cells = side_cells
        self._side_m = round(side_cells * applied.grid.cell_size_m, 2)
        steps_deg = grid.lat_step_deg * side_cells, grid.lon_step_deg * side_cells
        shape = [math.ceil(cell_count / side_cells) for cell_count in grid.shape]
        self.grid = Grid(grid.north_deg, grid.west_deg, *steps_deg, *shape)

        treated_counts = self._sum_blocks(applied.treated_mask)
        states = np.where(treated_counts >= side_cells**2 / 2, np.uint8(CellState.CONFIRMED), np.uint8(0))
        has_unconfirmed = self._sum_blocks(applied.compute_state_mask(CellState.UNCONFIRMED)) > 0
        states[(states > 0) & has_unconfirmed] = CellState.UNCONFIRMED
        for state in UNDOSED_STATES:
            states[self._sum_blocks(applied.compute_state_mask(state)) > 0] = state
        self._states = states
        self._dosed_mask = (states == CellState.CONFIRMED.value) | (states == CellState.UNCONFIRMED.value)
        self._mean_passes = self._sum_blocks(applied.status.passes.clip(0)) / treated_counts.clip(1)
        self.doses_l_ha = {
            basis: np.where(self._dosed_mask, self._sum_blocks(doses) / treated_counts.clip(1), 0)
            for basis, doses in applied.doses_l_ha.items()
        }
        self._class_codes = self._classify_blocks()

    @classmethod
    def from_applied_map(cls, applied: AsAppliedMap, grid: Grid) -> "BlockMap":
        """Enlarge the blocks until their zones have about `MAX_VERTEX_COUNT` vertices or fewer."""
        side_cells = MIN_BLOCK_SIDE_CELLS
        while True:
            blocks = cls(applied, grid, side_cells)
            excess_ratio = blocks._estimate_vertex_count() / MAX_VERTEX_COUNT
            if excess_ratio <= 1:
                return blocks
            side_cells = math.ceil(side_cells * max(math.sqrt(excess_ratio), 1.3))

    def _estimate_vertex_count(self) -> int:
        codes = self._class_codes
        row_edges = codes[1:] != codes[:-1]
        column_edges = codes[1:, 1:] != codes[1:, :-1]
        return 2 * int(np.count_nonzero((row_edges[:, 1:] | row_edges[:, :-1]) & column_edges))

    def _sum_blocks(self, cells: np.ndarray) -> np.ndarray:
        sums = np.zeros(self.grid.shape, np.float32)
        for row, column in np.ndindex(self._side_cells, self._side_cells):
            samples = cells[row :: self._side_cells, column :: self._side_cells]
            sums[: len(samples), : samples.shape[1]] += samples
        return sums

    def _classify_blocks(self) -> np.ndarray:
        """Blocks share a class code if they have the same state, dose band and meter category."""
        dosed_mask = self._dosed_mask
        doses = np.nan_to_num(self.doses_l_ha.get("commanded", self._mean_passes)[dosed_mask]).clip(1e-3)
        median_dose = np.median(doses) if len(doses) else 1
        bands = np.log(doses / median_dose) / math.log(DOSE_BAND_RATIO) + DOSE_BAND_COUNT // 2
        bands = bands.round().clip(0, DOSE_BAND_COUNT - 1)
        measured_l_ha = self.doses_l_ha.get("measured")
        meter_ratios = np.zeros_like(doses) if measured_l_ha is None else measured_l_ha[dosed_mask] / doses
        meter_categories = np.digitize(meter_ratios, [1 - METER_TOLERANCE, 1 + METER_TOLERANCE, np.inf])
        is_unconfirmed = self._states[dosed_mask] == CellState.UNCONFIRMED.value

        codes = np.full(self.grid.shape, NO_DATA_CLASS, np.uint8)
        for code, state in enumerate(UNDOSED_STATES):
            codes[self._states == state.value] = code
        codes[dosed_mask] = len(UNDOSED_STATES) + (bands * METER_CATEGORY_COUNT + meter_categories) * 2 + is_unconfirmed
        return codes

    def build_zones(self) -> list[Feature]:
        """Return a polygon for each connected region of one class, with its mean doses and passes."""
        zones = polygonize_grid(self.grid, self._class_codes)
        if not zones:
            return []
        outlines = [outline for outline, _ in zones]
        zone_indices = self.grid.rasterize_areas(outlines, range(len(zones)))[self._dosed_mask].astype(np.intp)
        block_counts = np.bincount(zone_indices, minlength=len(zones))
        layers = {f"{basis}_l_ha": self.doses_l_ha.get(basis) for basis in BASES} | {"passes": self._mean_passes}
        means = {}
        for name, layer in layers.items():
            values = np.full(len(zone_indices), np.nan) if layer is None else layer[self._dosed_mask]
            means[name] = np.bincount(zone_indices, values, len(zones)) / np.where(block_counts, block_counts, np.nan)
        features = []
        for index, (outline, code) in enumerate(zones):
            zone_means = {name: _round_mean(layer_means[index]) for name, layer_means in means.items()}
            state_name = CELL_STATE_NAMES[_decode_state(code)]
            features.append(Feature(outline, {"state": state_name, **zone_means, "cell_m": self._side_m}))
        return features


def _decode_state(class_code: int) -> CellState:
    if class_code < len(UNDOSED_STATES):
        return UNDOSED_STATES[class_code]
    return CellState.UNCONFIRMED if (class_code - len(UNDOSED_STATES)) % 2 else CellState.CONFIRMED


def _round_mean(value: float) -> float | None:
    return None if math.isnan(value) else round(float(value), 2)


def build_untreated_patches(applied: AsAppliedMap, grid: Grid) -> tuple[list[Feature], float]:
    """Return the missed, margin and uncertain patches, largest first, and the area in m² of those omitted."""
    cell_area_m2 = applied.grid.cell_size_m**2
    categories = [{"kind": "missed", "reason": reason} for reason in MISSED_REASON_LABELS]
    codes = np.where(applied.missed_mask, applied.status.reason_codes, np.uint8(NO_DATA_CLASS))
    codes[applied.margin_mask] = len(categories)
    categories.append({"kind": "margin", "reason": "safety margin"})
    omitted_m2 = _remove_smallest_patches(codes) * cell_area_m2
    codes[applied.compute_state_mask(CellState.UNCERTAIN)] = len(categories)
    categories.append({"kind": "uncertain", "reason": "the journal breaks off"})

    patches, patch_codes = polygonize_cells(codes)
    areas_m2 = shapely.area(patches) * cell_area_m2
    outlines = shapely.transform(patches, lambda points: grid.to_lon_lat_deg(points).round(9))
    features = [
        Feature(outlines[index], {**categories[patch_codes[index]], "area_m2": round(areas_m2[index], 2)})
        for index in np.argsort(-areas_m2, kind="stable")
    ]
    return features, omitted_m2


def _remove_smallest_patches(codes: np.ndarray) -> int:
    """Clear, in place, all but the `MAX_PATCH_COUNT` largest connected areas. Returns the number of cells cleared."""
    mask = (codes != NO_DATA_CLASS).view(np.uint8)
    label_count, labels, statistics, _ = cv2.connectedComponentsWithStats(mask, connectivity=4)
    is_removed = np.zeros(label_count, bool)
    is_removed[1 + np.argsort(-statistics[1:, cv2.CC_STAT_AREA])[MAX_PATCH_COUNT:]] = True
    codes[is_removed[labels]] = NO_DATA_CLASS
    return int(statistics[is_removed, cv2.CC_STAT_AREA].sum())
