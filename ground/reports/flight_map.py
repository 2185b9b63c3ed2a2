"""A flight's map: the camera mosaic, the spray, the nitrogen grades and the track."""

from collections import Counter

import numpy as np

from calibration.geometry.position import to_north_east
from ground.reports.flight_statistics import FlightStatistics
from ground.reports.layered_map import (
    LayeredMap,
    MapLayer,
    SvgElement,
    build_box_attributes,
    build_path_element,
    encode_data_url,
)
from ground.reports.layers import build_dose_layers, build_field_layers, build_outcome_layers, build_sprayed_layer
from ground.reports.thumbnails import encode_jpeg
from ground.reports.timeline import ReasonCategory, categorize_reason

GRADE_COLOURS = {"low": "#fde725", "medium": "#35b779", "high": "#3b3f8f", "unknown": "#c77dba"}
DEFAULT_GRADE_COLOUR = "#999999"
HAZARD_COLOUR = "#ffd60a"
MOSAIC_ELEMENT_ID = "mosaic"
MIN_PADDING_M = 5.0


def build_flight_map(statistics: FlightStatistics) -> LayeredMap | None:
    """Return None if the aircraft's position was never known."""
    track_m = statistics.extract_track_m()
    if not len(track_m):
        return None
    padding_m = max(MIN_PADDING_M, statistics.nozzle.swath_m)
    corners_m = [track_m.min(axis=0) - padding_m, track_m.max(axis=0) + padding_m]
    applied = statistics.applied_map
    if applied:
        fills = [build_sprayed_layer(applied), *build_dose_layers(applied)]
        outcomes = build_outcome_layers(applied)
        corners_m.extend(statistics.strip_corners_m)
    else:
        swath = _build_swath_element(statistics, statistics.list_flow_intervals(), ReasonCategory.OPEN)
        fills = [MapLayer("sprayed", "Sprayed", [swath], swatches={"as commanded": "var(--open)"})]
        outcomes = _build_closure_layers(statistics, ReasonCategory.UNCERTAIN, "Unknown or not seen")
    layers = [
        *_build_mosaic_layers(statistics),
        *fills,
        *_build_nitrogen_layers(statistics),
        *_build_closure_layers(statistics, ReasonCategory.INTERLOCK, "Interlock active"),
        *outcomes,
        *_build_hazard_layers(statistics),
        *build_field_layers(statistics.job),
        MapLayer("track", "Track", [build_path_element([track_m], {"class": "line", "stroke": "white"})], "white"),
    ]
    south_m, west_m = np.min(corners_m, axis=0)
    north_m, east_m = np.max(corners_m, axis=0)
    return LayeredMap(layers, (west_m, south_m, east_m, north_m))


def _build_swath_element(
    statistics: FlightStatistics, intervals_s: list[tuple[float, float]], category: ReasonCategory
) -> SvgElement:
    """Return the boom's track during `intervals_s`, one swath wide."""
    tracks_m = [statistics.extract_track_m(start_s, end_s) for start_s, end_s in intervals_s]
    return build_path_element(tracks_m, {"class": category.value, "stroke-width": statistics.nozzle.swath_m})


def _build_closure_layers(statistics: FlightStatistics, category: ReasonCategory, label: str) -> list[MapLayer]:
    """Closures that emitted no strips are drawn along the boom's track."""
    intervals_s = [
        (start_s, end_s)
        for start_s, end_s, reason in statistics.list_reason_intervals()
        if categorize_reason(reason) is category
    ]
    if not intervals_s:
        return []
    swath = _build_swath_element(statistics, intervals_s, category)
    return [MapLayer(f"{category.value}-track", label, [swath], f"var(--{category.value})")]


def _build_hazard_layers(statistics: FlightStatistics) -> list[MapLayer]:
    elements = []
    for hazard in statistics.hazard_log.hazards:
        north_m, east_m = to_north_east(hazard.position_m)
        side_m = 2 * hazard.radius_m
        box = build_box_attributes(north_m + hazard.radius_m, east_m - hazard.radius_m, side_m, side_m)
        tooltip = f"{hazard.exposed_s - statistics.start_s:.1f} s: {hazard.evidence}"
        elements.append(SvgElement("rect", {**box, "rx": hazard.radius_m, "fill": HAZARD_COLOUR}, tooltip))
    return [MapLayer("hazards", "People, animals, vehicles", elements, HAZARD_COLOUR)] if elements else []


def _build_nitrogen_layers(statistics: FlightStatistics) -> list[MapLayer]:
    if not statistics.grades:
        return []
    counts = Counter(grade.label for grade in statistics.grades)
    colours = GRADE_COLOURS | {label: DEFAULT_GRADE_COLOUR for label in sorted(counts) if label not in GRADE_COLOURS}
    background = {"href": f"#{MOSAIC_ELEMENT_ID}", "style": "filter:grayscale(1) contrast(.35) brightness(1.6)"}
    elements = [SvgElement("use", background)]
    for grade in statistics.grades:
        north_m, east_m = to_north_east(grade.centre_m)
        box = build_box_attributes(north_m + grade.side_m / 2, east_m - grade.side_m / 2, grade.side_m, grade.side_m)
        tooltip = f"{grade.label}, {grade.confidence:.0%}"
        elements.append(SvgElement("rect", {**box, "fill": colours[grade.label]}, tooltip))
    swatches = {f"{label} ({counts[label]})": colour for label, colour in colours.items()}
    return [MapLayer("nitrogen", "Nitrogen grade", elements, swatches=swatches, is_visible=False)]


def _build_mosaic_layers(statistics: FlightStatistics) -> list[MapLayer]:
    mosaic = statistics.thumbnails.mosaic.crop_image()
    if mosaic is None:
        return []
    height_m, width_m = np.multiply(mosaic.pixels.shape[:2], mosaic.pixel_size_m)
    box = build_box_attributes(mosaic.north_m, mosaic.west_m, height_m, width_m)
    image = SvgElement(
        "image", {"id": MOSAIC_ELEMENT_ID, **box, "href": encode_data_url(encode_jpeg(mosaic.pixels), "jpeg")}
    )
    return [MapLayer("picture", "Camera image", [image], "#7a7350")]
