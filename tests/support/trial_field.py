"""A simulated field trial, and helpers around it, for the tests of `ground.trials`."""

import rasterio
import shapely
from rasterio.warp import calculate_default_transform, reproject

from calibration.geometry.geodesy import LocalFrame
from ground.trials.layout import RotatedFrame, build_grid_plots
from sim.datasets.trial_field import generate_trial

ROTATION_DEG = 31
TRIAL = generate_trial(1, row_count=2, column_count=6, rotation_deg=ROTATION_DEG)


def make_rectangle(west_m, south_m, east_m, north_m, trial=TRIAL):
    """Return a WGS 84 rectangle from offsets to the south-west corner of the trial's site."""
    origin = LocalFrame(*trial.home_deg)
    south_deg, west_deg = origin.to_lat_lon_deg(complex(south_m, west_m))
    north_deg, east_deg = origin.to_lat_lon_deg(complex(north_m, east_m))
    return shapely.box(west_deg, south_deg, east_deg, north_deg)


def make_ground_truth_plots():
    site = make_rectangle(0, 0, TRIAL.site.size_m.imag, TRIAL.site.size_m.real)
    frame = RotatedFrame.from_area(site, ROTATION_DEG)
    block = shapely.transform(shapely.box(-12, -4, 12, 4), frame.to_degrees)
    return build_grid_plots(block, ROTATION_DEG, shape=(2, 6), guard_plots=(0, 0))


def reproject_geotiff(source_path, output_path, crs):
    with rasterio.open(source_path) as source:
        transform, width, height = calculate_default_transform(
            source.crs, crs, source.width, source.height, *source.bounds
        )
        profile = source.profile | {"crs": crs, "transform": transform, "width": width, "height": height}
        with rasterio.open(output_path, "w", **profile) as output:
            reproject(rasterio.band(source, source.indexes), rasterio.band(output, output.indexes))
    return output_path
