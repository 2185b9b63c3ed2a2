"""Classification of a map file's features into the field boundary and exclusion zones."""

import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature, FeatureRole, buffer_geometry, extract_polygons, scale_to_metres, split_geometry
from ground.geo.map_files import MapError, format_names, normalize_whitespace, translate_map_errors
from ground.geo.outlines import build_valid_area, can_enclose_area, compute_enclosed_area, is_open_line
from ground.geo.rate_units import is_rate_name
from ground.geo.vector_reader import read_features, report_assumed_datum
from models.callbacks import LogCallback

MAX_VERTEX_COUNT = 200_000
MAX_GAP_M = 100  # Between outlines that are merged into one field.
MAX_EXTENT_M = 20_000
# Adjacent fields overlap by less than this fraction; a pond that straddles the boundary overlaps by more.
MIN_OVERLAP_FRACTION = 0.1
# A polygon that covers this fraction of the field is the whole farm or a duplicate, not an obstacle.
FULL_COVERAGE_FRACTION = 0.99
EXCLUSION_PATTERN = re.compile(
    r"(exclu(sion|ded?)|keep.?out|no.?(spray|fly|go)|obstacle)s?(.?(zone|area)s?)?[\W\d_]*", re.IGNORECASE
)
# The names and layers of a tractor's guidance lines and earlier passes, which do not mark anything on the ground.
GUIDANCE_PATTERN = re.compile(
    r"(a.?b(.?(line|curve))?|curve.?line|guidance(.?(line|pattern))?|swath|way.?line|coverage"
    r"|as.?applied)s?[\W\d_]*",
    re.IGNORECASE,
)
MAX_COVERAGE_RATIO = 1.5  # Of a coverage polygon's area to the field's.
# An exclusion at this distance from the field cannot stop a job, whatever its faults.
MIN_DISTANT_EXCLUSION_M = 500
CATEGORY_KEYS = {"type", "role", "kind", "class", "category"}


@dataclass(frozen=True)
class Boundary:
    """`notes` report the features excluded, merged or ignored by inference, not because the file marks them."""

    field: shapely.Polygon | shapely.MultiPolygon
    exclusions: list[BaseGeometry]
    notes: list[str] = field(default_factory=list)


class FieldOutline(NamedTuple):
    feature: Feature
    source_geometry: BaseGeometry  # The polygon or line as stored in the file.
    area: BaseGeometry  # The valid area that it encloses.


def read_exclusions(
    path: Path | str, field_area: BaseGeometry | None = None, log: LogCallback | None = None
) -> list[BaseGeometry]:
    """Read every polygon, line and point in the file as an exclusion.

    With `field_area`, a regional file may have faulty shapes, and any number of vertices, far from that field.
    """
    path = Path(path)
    with translate_map_errors(path):
        features = _read_named_features(path)
        report_assumed_datum(path, features, log)
        is_exclusion = [feature.role is FeatureRole.EXCLUSION for feature in features]
        if any(is_exclusion) and not all(is_exclusion):
            raise MapError("contains both a field and exclusion zones. Pass it as the boundary, which applies both.")
        return _build_exclusions(features, field_area)


def read_boundary(path: Path | str, name: str | None = None) -> Boundary:
    """Read a field and its exclusions. `name` selects the field by feature name, or else by layer name."""
    path = Path(path)
    with translate_map_errors(path):
        features = _read_named_features(path)
        _validate_vertex_count([feature.geometry for feature in features])
        marked_exclusions = [feature for feature in features if _is_marked_exclusion(feature)]
        fences = [feature for feature in features if feature.role is FeatureRole.INCLUSION_FENCE]
        candidates = [
            feature
            for feature in features
            if feature.role is not FeatureRole.INCLUSION_FENCE and not _is_marked_exclusion(feature)
        ]
        guidance = _find_guidance(candidates)
        guidance_ids = set(map(id, guidance))
        non_zone_features = _remove_rate_zones([feature for feature in candidates if id(feature) not in guidance_ids])
        selected = _select_by_name(candidates or fences, name) if name else (non_zone_features or fences[:1])
        outlines = _extract_outlines(selected)
        field_area = _clip_to_fences(_merge_outlines(outlines), fences)
        obstacles = _find_unmarked_obstacles(field_area, non_zone_features, outlines)

        notes: list[str] = []
        report_assumed_datum(path, features, notes.append)
        if guidance:
            names = format_names(feature.layer or feature.name for feature in guidance)
            notes.append(f"Guidance lines and earlier coverage are ignored: {names}.")
        if obstacles:
            notes.append(f"{format_names(feature.name for feature in obstacles)} in the field will not be sprayed.")
        partfield_names = _list_overlapping_partfields(field_area, candidates, selected)
        if partfield_names:
            notes.append(f"The field overlaps the partfields {format_names(partfield_names)}, which are not excluded.")
        outline_names = [outline.feature.name for outline in outlines]
        if len(set(outline_names)) > 1:
            notes.append(f"{format_names(outline_names)} are taken as one field.")
        return Boundary(field_area, _build_exclusions(marked_exclusions + obstacles, field_area), notes)


def _read_named_features(path: Path) -> list[Feature]:
    """Read the features, naming each unnamed one `#N` after its position in the file."""
    return [
        replace(feature, name=normalize_whitespace(feature.name) or f"#{number}")
        for number, feature in enumerate(read_features(path), 1)
    ]


def _validate_vertex_count(geometries: list[BaseGeometry]) -> None:
    if shapely.get_num_coordinates(geometries).sum() > MAX_VERTEX_COUNT:
        raise MapError(f"exceeds the limit of {MAX_VERTEX_COUNT:,} vertices. Export one field, or simplify it.")


def _find_guidance(features: list[Feature]) -> list[Feature]:
    """Find the guidance lines and coverage that accompany another polygon, and cannot be the field's outline."""
    labelled = []
    outline_area = 0.0
    for feature in features:
        labels = [feature.layer] if feature.geometry.area else [feature.layer, feature.name]
        is_candidate = feature.geometry.length and feature.role is FeatureRole.UNSPECIFIED
        if is_candidate and any(map(GUIDANCE_PATTERN.fullmatch, labels)):
            labelled.append(feature)
        else:
            outline_area += feature.geometry.area
    return [feature for feature in labelled if feature.geometry.area < MAX_COVERAGE_RATIO * outline_area]


def _has_rate(feature: Feature) -> bool:
    return any(is_rate_name(key) and value for key, value in feature.properties.items())


def _remove_rate_zones(features: list[Feature]) -> list[Feature]:
    """Drop prescription zones: a feature with a rate, inside an outline without one, is not an obstacle."""
    rate_flags = [_has_rate(feature) for feature in features]
    if not any(rate_flags):
        return features
    unrated_polygons = []
    for feature, has_rate in zip(features, rate_flags, strict=True):
        if not has_rate:
            unrated_polygons += extract_polygons(feature.geometry)
    unrated_area = shapely.union_all(shapely.make_valid(unrated_polygons))

    def is_inside_outline(geometry: BaseGeometry) -> bool:
        return bool(unrated_area.contains(geometry.representative_point()) and geometry.area <= unrated_area.area)

    return [
        feature
        for feature, has_rate in zip(features, rate_flags, strict=True)
        if not (has_rate and is_inside_outline(feature.geometry))
    ]


def _is_marked_exclusion(feature: Feature) -> bool:
    """Check the role, the name, the layer, category attributes (`type=keep_out`) and flags (`no_spray=true`)."""
    labels = [feature.name, feature.layer]
    for key, value in feature.properties.items():
        if key.lower() in CATEGORY_KEYS:
            labels.append(str(value))
        elif str(value).lower() in ("true", "yes", "1"):
            labels.append(key)
    return feature.role is FeatureRole.EXCLUSION or any(EXCLUSION_PATTERN.fullmatch(label) for label in labels)


def _build_exclusions(features: list[Feature], field_area: BaseGeometry | None) -> list[BaseGeometry]:
    """A distant polygon that crosses itself becomes its convex hull, which covers its vertices in any order."""
    named_parts = [(part, feature.name) for feature in features for part in split_geometry(feature.geometry)]
    vicinity = None if field_area is None else buffer_geometry(field_area.convex_hull, MIN_DISTANT_EXCLUSION_M)
    near_flags = [vicinity is None or vicinity.intersects(part.convex_hull) for part, _ in named_parts]
    _validate_vertex_count([part for (part, _), is_near in zip(named_parts, near_flags, strict=True) if is_near])
    return [
        _build_exclusion(part, name) if is_near or part.is_valid else part.convex_hull
        for (part, name), is_near in zip(named_parts, near_flags, strict=True)
    ]


def _build_exclusion(part: BaseGeometry, name: str) -> BaseGeometry:
    """Fill polygons and closed lines. Points and open lines are returned unchanged."""
    if is_open_line(part):
        return part
    if isinstance(part, shapely.Polygon):
        area = build_valid_area(part, name)
    elif can_enclose_area(part):
        area = compute_enclosed_area(part)
    else:
        area = part
    return area if area.area else part.convex_hull


def _select_by_name(features: list[Feature], name: str) -> list[Feature]:
    key = normalize_whitespace(name).casefold()
    matches = [feature for feature in features if feature.name.casefold() == key]
    if not matches:
        matches = [feature for feature in features if feature.layer.casefold() == key]
    if not matches:
        raise MapError(
            f"has no field named {name!r}. Choose one of {format_names(feature.name for feature in features)}."
        )
    return matches


def _extract_outlines(features: list[Feature]) -> list[FieldOutline]:
    """Return the polygons and closed lines. An open line counts too, if it encloses more than any of those."""
    candidates = [
        (feature, part) for feature in features for part in split_geometry(feature.geometry) if can_enclose_area(part)
    ]
    outlines = [
        FieldOutline(feature, part, build_valid_area(part, feature.name))
        for feature, part in candidates
        if not is_open_line(part)
    ]
    max_closed_area = max((outline.area.area for outline in outlines), default=0)
    open_lines = [
        (feature, part)
        for feature, part in candidates
        if is_open_line(part) and compute_enclosed_area(part).area > max_closed_area
    ]
    if len(open_lines) > 1 or (open_lines and outlines):
        names = format_names(feature.name for feature, _ in candidates)
        raise MapError(f"has open lines, so it is unclear which of {names} is the field. Choose the field by name.")
    outlines += [FieldOutline(feature, line, build_valid_area(line, feature.name)) for feature, line in open_lines]
    outlines = [outline for outline in outlines if outline.area.area]
    if not outlines:
        raise MapError("contains no outline of a field, only points, straight lines or exclusions. Draw a polygon.")
    return outlines


def _merge_outlines(outlines: list[FieldOutline]) -> BaseGeometry:
    """Return the union of the outlines, after checking that they plausibly form a single field."""
    features = [outline.feature for outline in outlines]
    names = format_names(feature.name for feature in features)
    partfield_names = {feature.name for feature in features if feature.role is FeatureRole.PARTFIELD}
    if len(partfield_names) > 1:
        raise MapError(f"contains several fields: {names}. Choose one by name.")
    _validate_not_nested(outlines)
    field_area = shapely.union_all([outline.area for outline in outlines])
    field_area_m = scale_to_metres(field_area)
    has_several_features = any(feature is not features[0] for feature in features)
    if has_several_features and _count_clusters(field_area_m) > 1:
        raise MapError(f"contains fields more than {MAX_GAP_M} m apart: {names}. Choose one by name.")
    extent_m = np.ptp(np.reshape(field_area_m.bounds, (2, 2)), axis=0).max()
    if extent_m > MAX_EXTENT_M:
        raise MapError(
            f"spans {extent_m / 1000:.0f} km; the limit is {MAX_EXTENT_M // 1000} km. Look for a misplaced vertex."
        )
    return field_area


def _count_clusters(area_m: BaseGeometry) -> int:
    """Count the groups of polygons that are more than `MAX_GAP_M` apart."""
    dilated = shapely.buffer(split_geometry(area_m.simplify(1)), MAX_GAP_M / 2, quad_segs=2)
    return len(split_geometry(shapely.union_all(dilated)))


def _fill_holes(area: BaseGeometry) -> BaseGeometry:
    return shapely.union_all([shapely.Polygon(polygon.exterior) for polygon in extract_polygons(area)])


def _validate_not_nested(outlines: list[FieldOutline]) -> None:
    """Reject an outline inside another: it may be a pond, which must not be merged into the field."""
    filled = [_fill_holes(outline.area) for outline in outlines]
    for inner_index, outer_index in shapely.STRtree(filled).query(filled, "intersects").T:
        if inner_index == outer_index or filled[inner_index].area > filled[outer_index].area:
            continue
        inner = outlines[inner_index]
        outer = outlines[outer_index]
        # An island in a hole of the same feature is explicitly part of the field.
        container = outer.area if inner.feature is outer.feature else filled[outer_index]
        overlaps = inner.area.intersection(container).area > MIN_OVERLAP_FRACTION * inner.area.area
        if overlaps and not inner.area.equals(outer.area):  # An exact duplicate is harmless.
            raise MapError(
                f"has {inner.feature.name!r} inside {outer.feature.name!r}, and it may be a pond. "
                "Make it a hole, name it 'exclusion', or choose the field by name, which excludes what is inside it."
            )


def _clip_to_fences(field_area: BaseGeometry, fences: list[Feature]) -> shapely.Polygon | shapely.MultiPolygon:
    """Intersect with all `fences`, because ArduPilot keeps the vehicle inside every inclusion fence."""
    for fence in fences:
        field_area = field_area.intersection(build_valid_area(fence.geometry, fence.name))
    polygons = extract_polygons(field_area)
    if not polygons:
        raise MapError("has no area that is inside both its survey and all its inclusion fences. Redraw the fence.")
    return polygons[0] if len(polygons) == 1 else shapely.MultiPolygon(polygons)


def _list_overlapping_partfields(
    field_area: BaseGeometry, features: list[Feature], selected: list[Feature]
) -> list[str]:
    """Return the names of the other partfields that overlap the field by more than adjacent fields do."""
    selected_names = {feature.name for feature in selected}
    names = []
    for feature in features:
        if feature.role is FeatureRole.PARTFIELD and feature.name not in selected_names:
            area = shapely.make_valid(feature.geometry)
            if area.intersection(field_area).area > MIN_OVERLAP_FRACTION * min(area.area, field_area.area):
                names.append(feature.name)
    return names


def _find_unmarked_obstacles(
    field_area: BaseGeometry, features: list[Feature], outlines: list[FieldOutline]
) -> list[Feature]:
    """Find the points, lines and polygons on the field that are not its outline. Each may be a well or a pond.

    An ISOXML partfield is never one: it is a field, such as another season's outline, a parent or a subdivision.
    """
    outline_geometries = {outline.source_geometry for outline in outlines}
    shapely.prepare(field_area)
    obstacles = []
    for feature in features:
        if feature.role is FeatureRole.PARTFIELD:
            continue
        for part in split_geometry(feature.geometry):
            if part in outline_geometries or not field_area.intersects(part):
                continue
            exclusion = _build_exclusion(part, feature.name)
            overlap = exclusion.intersection(field_area).area
            min_overlap = MIN_OVERLAP_FRACTION * min(exclusion.area, field_area.area)
            if not exclusion.area or min_overlap < overlap < FULL_COVERAGE_FRACTION * field_area.area:
                obstacles.append(Feature(exclusion, name=feature.name))
    return obstacles
