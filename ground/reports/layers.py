"""The map layers of a job's field and of the as-applied map."""

from collections.abc import Iterator, Mapping
from typing import Any

import cv2
import numpy as np
import shapely

from edge.config.job import Job
from ground.jobs.as_applied import AsAppliedMap, CellState
from ground.reports.layered_map import (
    DoseRamp,
    MapLayer,
    SvgElement,
    build_path_element,
    build_raster_element,
    compute_cell_stride,
)

SPRAYED_COLOUR = "#0a84ffc8"
UNCONFIRMED_COLOUR = "#9ecbffd8"
MISSED_COLOUR = "#e5243bdd"
MARGIN_COLOUR = "#8a9199aa"
UNCERTAIN_COLOUR = "#ff9f0a"
UNCOMMANDED_COLOUR = "#ff2dd4"
OVERLAP_COLOUR = "#b620e0"
SPARED_COLOUR = "#7ed95788"
EXCLUSION_COLOUR = "#6b4f3a99"
BOUNDARY_COLOUR = "#1c2024"
NO_DOSE_COLOUR = "#ffffff"
DOSE_LEVEL_COUNT = 32
_RAMP_BGR = cv2.applyColorMap(np.linspace(255, 0, DOSE_LEVEL_COUNT).astype(np.uint8), cv2.COLORMAP_VIRIDIS)
RAMP_COLOURS = ["#" + bgr[::-1].tobytes().hex() for bgr in _RAMP_BGR.reshape(-1, 3)]
MIN_EXCLUSION_AREA_PER_PERIMETER_M = 0.005


def build_field_layers(job: Job | None) -> list[MapLayer]:
    if job is None:
        return []
    field, allowed_area = shapely.from_wkt([job.field_wkt, job.allowed_wkt])
    # Holes in the field are exclusions too. The two outlines were rounded separately, which leaves slivers.
    filled_field = shapely.union_all(shapely.polygons(shapely.get_exterior_ring(shapely.get_parts(field))))
    differences = shapely.get_parts(filled_field.difference(allowed_area))
    exclusions = [part for part in differences if part.area > MIN_EXCLUSION_AREA_PER_PERIMETER_M * part.length]
    layers = []
    if exclusions:
        outline = _build_outline(exclusions, {"style": f"fill:{EXCLUSION_COLOUR}"})
        layers.append(MapLayer("exclusions", "Exclusions", [outline], EXCLUSION_COLOUR))
    outline = _build_outline(field, {"stroke": BOUNDARY_COLOUR, "stroke-width": 2})
    return [*layers, MapLayer("boundary", "Boundary", [outline], BOUNDARY_COLOUR)]


def _build_outline(geometries: Any, attributes: Mapping[str, object]) -> SvgElement:
    rings = shapely.get_rings(shapely.get_parts(geometries))
    polylines_m = (shapely.get_coordinates(ring)[:, ::-1] for ring in rings)
    return build_path_element(polylines_m, {"class": "line", **attributes})


def build_sprayed_layer(applied: AsAppliedMap) -> MapLayer:
    stride = compute_cell_stride(applied.grid)
    codes = np.where(applied.treated_mask[::stride, ::stride], applied.cell_states[::stride, ::stride], 0)
    codes[codes == CellState.UNCOMMANDED.value] = CellState.CONFIRMED  # the uncommanded layer is drawn over it
    if all(sortie.commands_sent for sortie in applied.sorties):
        colours = [SPRAYED_COLOUR, UNCONFIRMED_COLOUR]
        swatches = {"confirmed open": SPRAYED_COLOUR}
        if (codes == CellState.UNCONFIRMED.value).any():
            swatches["commanded only"] = UNCONFIRMED_COLOUR
    else:
        colours = [SPRAYED_COLOUR, SPRAYED_COLOUR]
        swatches = {"as commanded": SPRAYED_COLOUR}
    return MapLayer("sprayed", "Sprayed", [build_raster_element(applied.grid, codes, colours)], swatches=swatches)


def build_dose_layers(applied: AsAppliedMap) -> list[MapLayer]:
    """Return a layer for each basis. They share one scale, so that switching between them shows differences."""
    stride = compute_cell_stride(applied.grid)
    treated_mask = applied.treated_mask[::stride, ::stride]
    doses_by_basis = {basis: doses[::stride, ::stride][treated_mask] for basis, doses in applied.doses_l_ha.items()}
    if "commanded" not in doses_by_basis or not np.isfinite(doses_by_basis["commanded"]).any():
        return []
    ramp = _select_dose_ramp(doses_by_basis["commanded"], applied.job)
    levels_per_l_ha = np.float32(DOSE_LEVEL_COUNT / (ramp.high_l_ha - ramp.low_l_ha))
    layers = []
    for basis, doses_l_ha in doses_by_basis.items():
        levels = np.clip(1 + (doses_l_ha - np.float32(ramp.low_l_ha)) * levels_per_l_ha, 1, DOSE_LEVEL_COUNT)
        codes = np.zeros(treated_mask.shape, np.uint8)
        codes[treated_mask] = np.where(doses_l_ha > 0, levels, DOSE_LEVEL_COUNT + 1)
        swatches = {"none, or not known": NO_DOSE_COLOUR} if codes.max() > DOSE_LEVEL_COUNT else {}
        raster = build_raster_element(applied.grid, codes, [*RAMP_COLOURS, NO_DOSE_COLOUR])
        layers.append(MapLayer(basis, f"Dose, {basis}", [raster], swatches=swatches, ramp=ramp, is_visible=False))
    return layers


def _select_dose_ramp(commanded_l_ha: np.ndarray, job: Job | None) -> DoseRamp:
    max_l_ha = job.dose.max_l_ha if job and job.dose else np.inf
    percentile_2, median, percentile_90 = np.nanpercentile(commanded_l_ha, [2, 50, 90])
    low_l_ha = np.floor(min(percentile_2, 0.75 * median))
    high_l_ha = np.ceil(max(min(1.25 * percentile_90, max_l_ha), 1.1 * median, 1))
    return DoseRamp(RAMP_COLOURS, float(low_l_ha), float(high_l_ha))


def build_outcome_layers(applied: AsAppliedMap) -> list[MapLayer]:
    """Return the overlays that are not empty."""
    stride = compute_cell_stride(applied.grid)
    layers = []
    for layer_id, label, mask, colour in _generate_outcome_masks(applied):
        if not mask.any():
            continue
        # A fault is dilated before subsampling, so that it shows however narrow it is.
        side = 1 if layer_id in ("saved", "margin") else stride
        codes = cv2.dilate(mask.view(np.uint8), np.ones((side, side), np.uint8), anchor=(0, 0))[::stride, ::stride]
        raster = build_raster_element(applied.grid, codes, [colour])
        layers.append(MapLayer(layer_id, label, [raster], colour, is_visible=layer_id != "saved"))
    return layers


def _generate_outcome_masks(applied: AsAppliedMap) -> Iterator[tuple[str, str, np.ndarray, str]]:
    """Yield each overlay's id, label, mask and colour. The masks are computed one at a time, to save memory."""
    yield "saved", "Saved", applied.spared_mask, SPARED_COLOUR
    yield "margin", "Safety margin", applied.margin_mask, MARGIN_COLOUR
    yield "overlaps", "Overlaps", applied.status.passes > 1, OVERLAP_COLOUR
    yield "missed", "Missed", applied.missed_mask, MISSED_COLOUR
    yield "uncertain", "Uncertain", applied.compute_state_mask(CellState.UNCERTAIN), UNCERTAIN_COLOUR
    yield "uncommanded", "Open against command", applied.compute_state_mask(CellState.UNCOMMANDED), UNCOMMANDED_COLOUR
