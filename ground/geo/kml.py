"""Parsing of the placemarks in a KML document."""

import re
from collections.abc import Iterator
from dataclasses import replace
from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature, FeatureRole
from ground.geo.map_files import MapError, parse_xml

AGOPENGPS_BOUNDARY_FOLDER = "Boundaries"
AGOPENGPS_GUIDANCE_FOLDERS = {"AB_Lines", "Curve_Lines", "Recorded Path"}
AGOPENGPS_COVERAGE_FOLDER = "Sections"
MIN_RING_POINT_COUNT = 4


def parse_kml(data: bytes) -> list[Feature]:
    """Return a feature for each placemark. Its layer is the name of the innermost enclosing `Folder`."""
    root = parse_xml(data.lstrip())
    if root.find(".//NetworkLink") is not None:
        raise MapError("links to another file, and links are not followed. Save the placemarks themselves as KML.")
    return list(_parse_placemarks(root, layer=""))


def _parse_placemarks(parent: Element, layer: str) -> Iterator[Feature]:
    folder_names = {folder.findtext("name", "").strip() for folder in parent.iterfind("Folder")}
    is_agopengps_field = AGOPENGPS_BOUNDARY_FOLDER in folder_names and bool(folder_names & AGOPENGPS_GUIDANCE_FOLDERS)
    for child in parent:
        name = child.findtext("name", "").strip()
        if is_agopengps_field and child.tag == "Folder":
            yield from _parse_agopengps_folder(child, name)
            continue
        if child.tag != "Placemark":
            yield from _parse_placemarks(child, name if child.tag == "Folder" else layer)
            continue
        geometries = list(_parse_geometries(child))
        if geometries:
            geometry = geometries[0] if len(geometries) == 1 else shapely.GeometryCollection(geometries)
            yield Feature(geometry, _parse_properties(child), name, layer)


def _parse_agopengps_folder(folder: Element, name: str) -> Iterator[Feature]:
    """The first boundary is the field, and the others are obstacles. Guidance lines and coverage are not read."""
    if name in AGOPENGPS_GUIDANCE_FOLDERS or name == AGOPENGPS_COVERAGE_FOLDER:
        return
    for index, feature in enumerate(_parse_placemarks(folder, name)):
        is_inner_boundary = name == AGOPENGPS_BOUNDARY_FOLDER and index > 0
        yield replace(feature, role=FeatureRole.EXCLUSION) if is_inner_boundary else feature


def _parse_properties(placemark: Element) -> dict[str, str]:
    untyped = {data.attrib["name"]: data.findtext("value", "").strip() for data in placemark.iter("Data")}
    typed = {data.attrib["name"]: (data.text or "").strip() for data in placemark.iter("SimpleData")}
    return untyped | typed


def _parse_geometries(parent: Element) -> Iterator[BaseGeometry]:
    for child in parent:
        if child.tag == "Polygon":
            holes = list(filter(None, map(_parse_ring, child.iterfind("innerBoundaryIs/LinearRing"))))
            for ring in child.iterfind("outerBoundaryIs/LinearRing"):
                yield shapely.Polygon(_parse_ring(ring), holes)
        elif child.tag == "LinearRing":
            yield shapely.Polygon(_parse_ring(child))
        elif child.tag in ("Point", "LineString", "Track"):
            points = _parse_points(child)
            yield shapely.Point(points[0]) if len(points) == 1 else shapely.LineString(points)
        else:
            yield from _parse_geometries(child)


def _parse_ring(element: Element) -> list[tuple[float, float]]:
    """A ring of one or two points is padded to a polygon with no area, so that the file's other shapes are read."""
    points = _parse_points(element)
    return points + points[:1] * (MIN_RING_POINT_COUNT - len(points))


def _parse_points(element: Element) -> list[tuple[float, float]]:
    """Return (longitude, latitude) pairs from a `coordinates` child, or from the `coord` elements of a track."""
    # Whitespace separates points, but some writers also put it after the commas within a point.
    coordinates = ",".join(token.strip() for token in element.findtext("coordinates", "").split(","))
    point_texts = coordinates.split()
    point_texts += [re.sub(r"\s+", ",", (coord.text or "").strip()) for coord in element.iter("coord")]
    points = [text.rstrip(",").split(",") for text in point_texts]
    for point in points:
        if len(point) not in (2, 3):
            text = ",".join(point)[:60]
            raise MapError(f"has the invalid point {text!r}. KML needs longitude,latitude with decimal points.")
    return [(float(point[0]), float(point[1])) for point in points]
