"""Reading of an ISO 11783-10 (ISOXML) export, versions 3 and 4: its files, partfields and polygons.

Elements: PFD is a partfield (a field), PLN a polygon, LSG a line string, PNT a point and XFR a reference to another
XML file. Attribute A is the identifier of a PFD, and the type of a PLN, LSG or PNT.
"""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element

import shapely
from shapely.geometry.base import BaseGeometry

from ground.geo.feature import Feature, FeatureRole, buffer_geometry
from ground.geo.map_files import MapArchive, MapError, format_names, parse_xml

BOUNDARY_POLYGON_TYPE = "1"
EXTERIOR_RING_TYPE = "1"
INTERIOR_RING_TYPE = "2"
# The names of the element types that are exclusions, by tag and type code.
EXCLUSION_TYPES = {
    "PLN": {"3": "water", "4": "building", "5": "road", "6": "obstacle", "11": "buffer zone", "12": "windbreak"},
    "LSG": {"6": "drainage", "9": "obstacle"},
    "PNT": {"5": "obstacle"},
}


class TaskData:
    """A parsed TASKDATA.XML, with the elements of the files that it references merged into `root`."""

    def __init__(self, archive: MapArchive, main_member: PurePosixPath) -> None:
        self._archive = archive
        self._directory = main_member.parent
        self.root = parse_xml(archive.read_member(main_member))
        if self.root.tag != "ISO11783_TaskData":
            raise MapError("is XML, but not ISOXML task data. Pass TASKDATA.XML, its directory or its zip file.")
        for reference in self.root.findall("XFR"):
            self.root.extend(parse_xml(self.read_file(reference.attrib["A"] + ".xml")))

    def read_file(self, name: str) -> bytes:
        """Read a file in the directory of TASKDATA.XML."""
        return self._archive.read_member(self._directory / name.lower())

    def index_by_id(self, tag: str) -> dict[str | None, Element]:
        return {element.get("A"): element for element in self.root.findall(tag)}

    def parse_features(self) -> list[Feature]:
        """Return the boundaries and exclusions of all partfields. Each partfield is a layer."""
        partfields = self.root.findall("PFD")
        names = [partfield.get("C") or partfield.attrib["A"] for partfield in partfields]
        features = []
        for partfield, name in zip(partfields, names, strict=True):
            layer = f"{name} ({partfield.get('A')})" if names.count(name) > 1 else name
            for polygon in parse_partfield_boundary(partfield):
                features.append(Feature(polygon, name=layer, layer=layer, role=FeatureRole.PARTFIELD))
            for geometry, type_name in _parse_exclusions(partfield):
                features.append(Feature(geometry, name=type_name, layer=layer, role=FeatureRole.EXCLUSION))
        if not features:
            raise MapError("has no partfield with a boundary. Export the task with its field boundary.")
        return features


def find_taskdata(path: Path) -> TaskData | None:
    """Open an XML file, or the TASKDATA.XML in a directory or zip file. Return None if `path` has none."""
    suffix = path.suffix.lower()
    if suffix == ".xml":
        return TaskData(MapArchive(path.parent), PurePosixPath(path.name.lower()))
    if not path.is_dir() and suffix != ".zip":
        return None
    archive = MapArchive(path)
    members = archive.find_members("taskdata.xml")
    if len(members) > 1:
        raise MapError(f"contains several exports: {format_names(map(str, members))}. Unpack it, and pass one of them.")
    return TaskData(archive, members[0]) if members else None


def parse_partfield_boundary(partfield: Element) -> list[BaseGeometry]:
    """Pool the rings of all boundary polygons, because version 3 may store a hole as a separate polygon."""
    return assemble_polygons(partfield.findall(f"PLN[@A='{BOUNDARY_POLYGON_TYPE}']/LSG"))


def assemble_polygons(rings: list[Element]) -> list[BaseGeometry]:
    """Build a polygon from each exterior ring. Its holes are the smaller interior rings that intersect it."""
    shells = [shapely.Polygon(_parse_points(ring)) for ring in rings if ring.get("A") != INTERIOR_RING_TYPE]
    holes = [shapely.Polygon(_parse_points(ring)) for ring in rings if ring.get("A") == INTERIOR_RING_TYPE]
    polygons = []
    for shell in shells:
        interiors = [hole.exterior for hole in holes if hole.area < shell.area and shell.intersects(hole)]
        polygons.append(shapely.Polygon(shell.exterior, interiors))
    return polygons


def _parse_exclusions(partfield: Element) -> Iterator[tuple[BaseGeometry, str]]:
    """Yield each exclusion's geometry and type name. A line with a width also yields the area that it covers."""
    for element in partfield:
        type_name = EXCLUSION_TYPES.get(element.tag, {}).get(element.get("A", ""))
        if not type_name:
            continue
        if element.tag == "PLN":
            rings = element.findall("LSG")
            # If all the rings are marked as interior, each one is an exclusion.
            polygons = assemble_polygons(rings) or [shapely.Polygon(_parse_points(ring)) for ring in rings]
            for polygon in polygons:
                yield polygon, type_name
            continue
        points = _parse_points(element)
        width_m = float(element.get("C", 0)) / 1000 if element.tag == "LSG" else 0
        geometry = shapely.Point(points[0]) if len(points) == 1 else shapely.LineString(points)
        yield geometry, type_name
        if width_m > 0:
            yield buffer_geometry(geometry, width_m / 2), type_name


def _parse_points(element: Element) -> list[tuple[float, float]]:
    """Return the (longitude, latitude) of every PNT in `element`."""
    if element.get("J") or element.find("PNT[@J]") is not None:
        raise MapError("stores its points in a binary file, which is not supported. Export the field as a shapefile.")
    return [(float(point.attrib["D"]), float(point.attrib["C"])) for point in element.iter("PNT")]
