"""The data directory of the console's demo: a model, a rig, and a simulated farm's mosaic, boundary and job."""

import shutil
import tempfile
from pathlib import Path

import shapely
from shapely.geometry import mapping

from edge.config.rig_file import save_rig
from ground.geo.backdrop import render_backdrop
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.geotiff import create_geotiff
from ground.jobs.backdrop import save_backdrop
from ground.jobs.draft import save_draft
from sim.demo import TEST_FARM_SEED, TRAINING_FARM_SEED, make_farm_site, train_farm_models
from sim.scenarios.scenario import MAX_RATE_L_HA, RATES_L_HA, to_lon_lat
from sim.sitl.demo_aircraft import FIELD, JOB_PATH, MODEL_PATH, RIG
from sim.world.camera import Site

JOB_SETTINGS = {
    "name": "Demo farm",
    "spray": "crop",
    "units": "metric",
    "rate": {"l_ha": RATES_L_HA[1], "max_l_ha": MAX_RATE_L_HA},
    "record": {
        "products": [{"name": "Water", "authorisation": "None needed", "per_l": 1, "unit": "l"}],
        "operator": "A simulated pilot",
        "customer": "A simulated farmer",
        "crop_code": "ZEAMX",
        "place": "A simulated field",
    },
}


def write_demo_files(directory: Path, model_path: Path | None = None) -> Site:
    """Fill a console's data directory, and return the farm. By default the model is trained on another farm."""
    uploads = directory / "uploads"
    for path in (uploads, (directory / MODEL_PATH).parent):
        path.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as training_directory:
        model_path = model_path or train_farm_models(TRAINING_FARM_SEED, Path(training_directory))["field"]
        shutil.copyfile(model_path, directory / MODEL_PATH)
    site = make_farm_site(TEST_FARM_SEED)
    _write_mosaic(uploads / "farm.tif", site)
    save_rig(uploads / "rig.yaml", RIG)
    boundary = to_lon_lat(FIELD)
    write_geojson(uploads / "boundary.geojson", [Feature(boundary, {}, "")])
    save_draft({"boundary": mapping(boundary), "settings": JOB_SETTINGS}, directory / JOB_PATH, overwrite=False)
    save_backdrop(directory / JOB_PATH, render_backdrop(uploads / "farm.tif"))
    return site


def _write_mosaic(path: Path, site: Site) -> None:
    """The site's south-west corner is home."""
    row_count, column_count, _ = site.image.shape
    west, south, east, north = to_lon_lat(shapely.box(0, 0, column_count * site.gsd_m, row_count * site.gsd_m)).bounds
    affine = (east - west) / column_count, 0, west, 0, (south - north) / row_count, north
    with create_geotiff(path, shape=(row_count, column_count), band_count=3, dtype="uint8", affine=affine) as dataset:
        dataset.write(site.image[..., ::-1].transpose(2, 0, 1))
