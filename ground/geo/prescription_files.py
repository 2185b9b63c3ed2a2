"""Writing of a grid of zones as a prescription, in GeoJSON and in the formats of other machines."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ground.geo.exports import write_geotiff, write_isoxml_prescription
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.grid import Grid
from ground.geo.nitrogen_product import NitrogenProduct
from ground.geo.shapefile_writer import SHAPEFILE_SUFFIXES, write_shapefile
from ground.geo.zones import NO_DATA_CLASS, polygonize_grid, polygonize_mask

GEOJSON_FILE = "prescription.geojson"
SHAPEFILE = "prescription.shp"
GEOTIFF_FILE = "prescription.tif"
ISOXML_FILE = "prescription-isoxml.zip"
PRESCRIPTION_FILES = (GEOJSON_FILE, GEOTIFF_FILE, ISOXML_FILE, *(f"prescription{each}" for each in SHAPEFILE_SUFFIXES))
RATE_DECIMALS = 2


@dataclass(frozen=True)
class ZoneRates:
    """Rates by case-folded zone name: in L/ha, or in kg N/ha if there is a `product`. Any other zone gets none."""

    rate_by_zone: Mapping[str, float]
    product: NitrogenProduct | None = None

    @property
    def is_solid(self) -> bool:
        return self.product is not None and self.product.is_solid

    def get_attributes(self, zone: str) -> dict[str, float]:
        """Return the rate of the product, and then that of nitrogen if it is known. The keys are stored names."""
        rate = float(self.rate_by_zone.get(zone.casefold(), 0))
        if self.product is None:
            return {"rate_l_ha": rate}
        product_rate = round(rate / self.product.concentration, RATE_DECIMALS)
        return {"rate_kg_ha" if self.is_solid else "rate_l_ha": product_rate, "n_kg_ha": rate}

    def format_rate(self, zone: str) -> str:
        return f"{self.rate_by_zone.get(zone.casefold(), 0):g} {'kg N/ha' if self.product else 'L/ha'}"


def write_prescription_files(
    directory: Path, grid: Grid, classes: np.ndarray, class_names: Sequence[str], rates: ZoneRates
) -> None:
    """Write `PRESCRIPTION_FILES`. `classes` has an index into `class_names` for each cell, or the no-data value."""
    attributes = [rates.get_attributes(name) for name in class_names]
    features = [
        Feature(polygon, {"grade": class_names[class_index], **attributes[class_index]})
        for polygon, class_index in polygonize_grid(grid, classes)
    ]
    write_geojson(directory / GEOJSON_FILE, features)
    columns = {
        key: np.array([feature.properties[key] for feature in features], object if key == "grade" else float)
        for key in features[0].properties
    }
    write_shapefile(directory / SHAPEFILE, [feature.geometry for feature in features], columns)
    bands = {}
    for key in attributes[0]:
        rate_by_class = np.full(NO_DATA_CLASS + 1, np.nan)
        rate_by_class[: len(attributes)] = [class_attributes[key] for class_attributes in attributes]
        bands[key] = rate_by_class[classes]
    write_geotiff(directory / GEOTIFF_FILE, grid, bands)
    field = polygonize_mask(grid, classes != NO_DATA_CLASS)
    write_isoxml_prescription(directory / ISOXML_FILE, grid, next(iter(bands.values())), field, rates.is_solid)
