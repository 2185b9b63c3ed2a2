"""A job's YAML file and map files, written from shapes in metres."""

import shapely
import yaml

from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from sim.scenarios.scenario import to_lon_lat

DEFAULT_FIELD = shapely.box(0, 0, 100, 60)
DEFAULT_SPEC = {"boundary": "field.geojson", "rate": {"l_ha": 30, "max_l_ha": 40}}


def write_job_spec(directory, overrides=None, **maps):
    """Write `job.yaml`, and NAME.geojson for each of `maps`: a geometry, or a list of (geometry, properties)."""
    for name, content in {"field": DEFAULT_FIELD, **maps}.items():
        features = content if isinstance(content, list) else [(content, {})]
        shapes = [Feature(to_lon_lat(geometry), properties) for geometry, properties in features]
        write_geojson(directory / f"{name}.geojson", shapes)
    path = directory / "job.yaml"
    path.write_text(yaml.safe_dump({**DEFAULT_SPEC, **(overrides or {})}))
    return path
