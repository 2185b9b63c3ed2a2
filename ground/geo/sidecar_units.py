"""Reading of a shapefile column's unit from the metadata file that a John Deere export stores beside it."""

from pathlib import Path

from pydantic import BaseModel, Field, ValidationError

from edge.common.text import decode_text
from ground.geo.map_files import MapArchive, MapError
from ground.geo.vector_reader import SHAPEFILE_SUFFIXES

SIDECAR_SUFFIX = "-deere-metadata.json"
DBF_NAME_LENGTH = 10  # A shapefile truncates longer column names.


class _Attribute(BaseModel):
    name: str = Field(alias="Name")
    unit: str | None = Field(default=None, alias="Unit")


class _Sidecar(BaseModel):
    attributes: list[_Attribute] = Field(default=[], alias="DataAttributes")


def read_sidecar_units(path: Path, layer: str, column: str) -> list[str]:
    """Return the unit labels of `column` in the shapefile `layer`. `path` is a shapefile, directory or zip file."""
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".zip":
        archive = MapArchive(path)
    elif suffix in SHAPEFILE_SUFFIXES:
        archive = MapArchive(path.parent)
    else:
        return []
    attributes = [
        attribute
        for member in archive.find_members(SIDECAR_SUFFIX)
        if member.name == layer.lower() + SIDECAR_SUFFIX
        for attribute in _parse_sidecar(archive.read_member(member), member.name).attributes
    ]
    name = column.lower()
    matches = [attribute for attribute in attributes if attribute.name.lower() == name]
    if not matches:
        matches = [attribute for attribute in attributes if attribute.name.lower()[:DBF_NAME_LENGTH] == name]
    return sorted({attribute.unit for attribute in matches if attribute.unit})


def _parse_sidecar(content: bytes, name: str) -> _Sidecar:
    try:
        return _Sidecar.model_validate_json(decode_text(content))
    except ValidationError as error:
        raise MapError(
            f"has its units in {name}, which is invalid: {error.errors()[0]['msg']}. Export it again."
        ) from None
