"""`sprayline scout`, run on rendered flights, photographs and a flight record."""

import json
import math
import zipfile
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
import rasterio
import shapely
import yaml
from PIL import ExifTags, Image
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from calibration.geometry.camera import compute_world_from_body_batch
from calibration.geometry.geodesy import LocalFrame
from calibration.geometry.position import to_north_east
from edge.config.rig import CameraSettings, LensSettings
from edge.config.rig_file import save_rig
from edge.recording.reader import FlightRecord
from edge.recording.schema import ControlStep
from firmware_bridge.events import Position
from firmware_bridge.framing import mavlink
from firmware_bridge.logs import open_log
from firmware_bridge.mission import is_transit_leg
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.geo.local_grid import LocalGrid, to_local_metres
from ground.geo.mission_files import read_waypoints
from ground.geo.prescription import read_prescription
from sim.assets import SHIPPED_GRADER
from sim.demo import DEMO_RIG, TEST_FARM_SEED, make_farm_site
from sim.world.autopilot.autopilot import HOME
from sim.world.camera import SimCamera
from sim.world.farm import NOT_ROW_CROP, generate_farm
from sim.world.vehicle import VehicleState
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.paths import STORED

RATES = "low=30,medium=20,high=10,unknown=15"
FARM_GRID = LocalGrid(400, 0, (400, 640), 0.1)  # A cell for every fifth pixel of the simulated farm.
LANE_CELLS = np.s_[322:378, 20:620]  # 2.8 m on each side of the flown lane, whose swath is 1 m.
DISTANT_CELLS = np.s_[:250]


class FarmGroundTruth(NamedTuple):
    """Arrays on `FARM_GRID`."""

    image: np.ndarray
    is_crop: np.ndarray
    nitrogen_levels: np.ndarray


@pytest.fixture(scope="module")
def ground_truth():
    farm = generate_farm(TEST_FARM_SEED)
    image = cv2.resize(farm.image, FARM_GRID.shape[::-1], interpolation=cv2.INTER_AREA)
    return FarmGroundTruth(image, farm.mask[2::5, 2::5] == 1, farm.nitrogen[2::5, 2::5])


@pytest.fixture(scope="module")
def flight_arguments(rendered_flight):
    return [rendered_flight.video_path, "--log", rendered_flight.log_path, "--config", rendered_flight.rig_path]


@pytest.fixture(scope="module")
def survey_directory(rendered_flight, flight_arguments, spray_model_paths, tmp_path_factory):
    directory = tmp_path_factory.mktemp("survey")
    options = ["--model", spray_model_paths["field"], "--grader", SHIPPED_GRADER, "--rates", RATES]
    run_cli_ok(
        "scout", *flight_arguments, "--first-frame-at", rendered_flight.first_frame_boot_s, *options, "--out", directory
    )
    return directory


def read_mosaic_on_farm_grid(directory):
    """Return the BGR mosaic and its data mask, as GDAL resamples them to `FARM_GRID`."""
    with (
        rasterio.open(directory / "mosaic.tif") as dataset,
        WarpedVRT(
            dataset,
            crs="EPSG:4326",
            transform=rasterio.Affine(*FARM_GRID.to_lat_lon_grid(HOME).affine),
            height=FARM_GRID.shape[0],
            width=FARM_GRID.shape[1],
            resampling=Resampling.bilinear,
            add_alpha=True,
        ) as warped,
    ):
        red, green, blue, alpha = warped.read()
    return np.dstack([blue, green, red]), alpha == 255


def read_rates_on_farm_grid(directory):
    return np.nan_to_num(
        read_prescription(directory / "prescription.geojson").sample_rates(FARM_GRID.to_lat_lon_grid(HOME))
    )


def read_zone_mask(directory, *zone_names):
    """Return the cells of `FARM_GRID` that are in the named zones, or in any zone if none is named."""
    features = json.loads((directory / "zones.geojson").read_text())["features"]
    areas = [
        shapely.geometry.shape(feature["geometry"])
        for feature in features
        if not zone_names or feature["properties"]["grade"] in zone_names
    ]
    return FARM_GRID.to_lat_lon_grid(HOME).rasterize_areas(areas, [1] * len(areas)) == 1


def measure_registration_error_m(image, has_data, reference_image):
    """Estimate the shift between two images by phase correlation of their Laplacians."""
    interior = cv2.erode(has_data.view(np.uint8), np.ones((5, 5), np.uint8))
    laplacians = [
        cv2.Laplacian(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.CV_32F) * interior for bgr in (image, reference_image)
    ]
    shift_px, response = cv2.phaseCorrelate(*laplacians)
    assert response > 0.3
    return math.hypot(*shift_px) * FARM_GRID.cell_size_m


def test_geotiff_is_registered_to_ground_truth(survey_directory, ground_truth):
    image, has_data = read_mosaic_on_farm_grid(survey_directory)
    assert has_data[LANE_CELLS].all()
    assert not has_data[DISTANT_CELLS].any()
    assert measure_registration_error_m(image, has_data, ground_truth.image) < 0.08
    assert np.allclose(image[has_data].mean(axis=0) / ground_truth.image[has_data].mean(axis=0), 1, atol=0.1)


def test_kmz_overlay_matches_geotiff(survey_directory):
    with (
        zipfile.ZipFile(survey_directory / "mosaic.kmz") as kmz,
        rasterio.open(survey_directory / "mosaic.tif") as dataset,
    ):
        overlay = ElementTree.fromstring(kmz.read("doc.kml")).find(".//{*}GroundOverlay")
        bounds_deg = [float(overlay.findtext(f".//{{*}}{side}")) for side in ("west", "south", "east", "north")]
        assert bounds_deg == pytest.approx(dataset.bounds, abs=1e-8)
        rgba = np.array(Image.open(kmz.open(overlay.findtext(".//{*}href"))))
        assert np.array_equal(rgba[..., 3], dataset.read_masks(1))
        assert np.abs(rgba[..., :3] - np.dstack(dataset.read()).astype(int)).mean() < 4


def test_prescription_matches_ground_truth_crop_and_nitrogen(survey_directory, ground_truth):
    rates_l_ha = read_rates_on_farm_grid(survey_directory)
    is_classified = read_zone_mask(survey_directory)
    is_prescribed = rates_l_ha > 0
    crop_recall = is_prescribed[is_classified & ground_truth.is_crop].mean()
    false_positive_rate = is_prescribed[is_classified & ~ground_truth.is_crop].mean()
    is_gradable = is_prescribed & (ground_truth.nitrogen_levels != NOT_ROW_CROP)
    expected_l_ha = np.array([30, 20, 10])[ground_truth.nitrogen_levels[is_gradable]]
    rate_accuracy = (rates_l_ha[is_gradable] == expected_l_ha).mean()
    print(
        f"crop recall {crop_recall:.3f}, false positives {false_positive_rate:.3f}, rate accuracy {rate_accuracy:.3f}"
    )
    assert is_classified[LANE_CELLS].all()
    assert crop_recall > 0.93
    assert false_positive_rate < 0.04
    assert rate_accuracy > 0.9
    assert not is_prescribed[~is_classified | read_zone_mask(survey_directory, "non-crop", "unfamiliar")].any()
    assert set(rates_l_ha[read_zone_mask(survey_directory, "crop")].tolist()) == {15}


def test_mission_from_prescription_covers_only_prescribed_area(survey_directory, tmp_path):
    field = shapely.box(*HOME.to_lat_lon_deg(complex(-5, -5))[::-1], *HOME.to_lat_lon_deg(complex(45, 69))[::-1])
    write_geojson(tmp_path / "field.geojson", [Feature(field)])
    rate = {"max_l_ha": 40, "prescription": str(survey_directory / "prescription.geojson")}
    (tmp_path / "job.yaml").write_text(yaml.safe_dump({"boundary": "field.geojson", "rate": rate}))
    rig = DEMO_RIG.to_record_dict() | {"pump": {"servo": 12}, "droplets": {"median_um": 400, "downwash_m_s": 5}}
    rig["nozzles"][0]["flow_l_min"] = [[1100, 0.1], [1900, 1.2]]
    rig["spray"] |= {"position_error_m": 0.2}
    (tmp_path / "rig.yaml").write_text(yaml.safe_dump(rig))
    assert "10 to 30 L/ha" in run_cli_ok("job", "new", tmp_path / "job.yaml", "--out", tmp_path / "job").stdout
    mission_options = ["--config", tmp_path / "rig.yaml", "--height", 3, "--speed", 3]
    run_cli_ok("job", "mission", tmp_path / "job", *mission_options, "--out", tmp_path / "mission")

    items = read_waypoints(tmp_path / "mission/mission.waypoints")
    indices = [index for index, item in enumerate(items) if item.command == mavlink.MAV_CMD_NAV_WAYPOINT]
    lanes = [
        shapely.LineString([(items[index].lon_deg, items[index].lat_deg) for index in leg])
        for leg in pairwise(indices)
        if not is_transit_leg(items, leg[1])
    ]
    is_covered = np.any([FARM_GRID.rasterize_area(to_local_metres(lane, HOME).buffer(0.5)) for lane in lanes], axis=0)
    assert is_covered[read_rates_on_farm_grid(survey_directory) > 0].mean() > 0.95
    assert not is_covered[DISTANT_CELLS].any()


def test_mosaic_needs_neither_model_nor_first_frame_time(flight_arguments, ground_truth, tmp_path):
    assert "first frame was at boot time" in run_cli_ok("scout", *flight_arguments, "--out", tmp_path).stderr
    visible_names = {path.name for path in tmp_path.glob("[!.]*")}
    assert visible_names == {"mosaic.tif", "mosaic.kmz", "map.png", "scout.json"}
    assert measure_registration_error_m(*read_mosaic_on_farm_grid(tmp_path), ground_truth.image) < 0.15


def test_flight_record_is_mapped_at_recorded_position(spray_model_paths, tmp_path):
    """The recorded flight sees only crop."""
    record_path = STORED / "record-v1.mcap"
    run_cli_ok("scout", record_path, "--model", spray_model_paths["field"], "--rates", 20, "--out", tmp_path)
    events = [event for entry in FlightRecord(record_path) if isinstance(entry, ControlStep) for event in entry.events]
    last_position = [event for event in events if isinstance(event, Position)][-1]
    prescribed_area = shapely.from_geojson((tmp_path / "prescription.geojson").read_text())
    assert prescribed_area.contains(shapely.Point(last_position.lon_deg, last_position.lat_deg))
    area_ha = json.loads((tmp_path / "scout.json").read_text())["area_ha"]
    assert area_ha["crop"] > 0.95 * sum(area_ha.values())


def to_degrees_minutes_seconds(degrees):
    return degrees // 1, degrees * 60 % 60 // 1, degrees * 3600 % 60


def write_geotagged_photo(path, frame, state, capture_time):
    """Write a JPEG with DJI's tags, for a camera that points straight down with east at the top."""
    lat_deg, lon_deg = HOME.to_lat_lon_deg(complex(state.north_m, state.east_m))
    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
    exif[ExifTags.IFD.GPSInfo] = {
        ExifTags.GPS.GPSLatitudeRef: "S",
        ExifTags.GPS.GPSLatitude: to_degrees_minutes_seconds(-lat_deg),
        ExifTags.GPS.GPSLongitudeRef: "E",
        ExifTags.GPS.GPSLongitude: to_degrees_minutes_seconds(lon_deg),
    }
    tags = {"RelativeAltitude": state.height_m, "GimbalRollDegree": 0, "GimbalPitchDegree": -90, "GimbalYawDegree": 90}
    xmp = " ".join(f'drone-dji:{name}="{value}"' for name, value in tags.items())
    Image.fromarray(frame[..., ::-1]).save(path, quality=95, exif=exif, xmp=f"<rdf:Description {xmp}/>".encode())


def test_photos_are_corrected_for_lens_distortion_and_colour_gains(spray_model_paths, ground_truth, tmp_path):
    lens = LensSettings(size_px=(640, 480), focal_px=(460, 460), centre_px=(330, 232), distortion=(-0.2, 0.04, 0, 0))
    settings = CameraSettings(hfov_deg=70, lens=lens, colour_gains=(1.25, 1, 0.85))
    save_rig(tmp_path / "rig.yaml", DEMO_RIG.model_copy(update={"camera": settings}))
    camera = SimCamera(make_farm_site(TEST_FARM_SEED), settings.build_camera(640, 480), 0)
    (tmp_path / "photos").mkdir()
    for index in range(12):
        state = VehicleState(20, 10 + 4 * index, 12, angles_rad=(0, 0, math.pi / 2))
        capture_time = datetime(2026, 6, 1) + timedelta(seconds=2 * index)
        write_geotagged_photo(tmp_path / f"photos/{index}.jpg", camera.render_frame(state, index), state, capture_time)
    output_directory = tmp_path / "out"
    options = ["--config", tmp_path / "rig.yaml", "--model", spray_model_paths["field"], "--rates", 20]
    run_cli_ok("scout", tmp_path / "photos", *options, "--out", output_directory)

    image, has_data = read_mosaic_on_farm_grid(output_directory)
    assert measure_registration_error_m(image, has_data, ground_truth.image) < 0.05
    assert np.ptp(image[has_data].mean(axis=0) / ground_truth.image[has_data].mean(axis=0)) < 0.06
    is_classified = read_zone_mask(output_directory)
    is_prescribed = read_rates_on_farm_grid(output_directory) == 20
    assert (is_prescribed == ground_truth.is_crop)[is_classified].mean() > 0.93
    assert has_data[200, 55:85].all()
    assert not is_classified[200, 55:70].any()  # Only the first photograph shows these cells.


def classify_swaths(directory, track, nozzle):
    """Return whether most of the swath is prescribed at each pose, which is how the ground truth is labelled."""
    origin = LocalFrame(track.lat_deg[0], track.lon_deg[0])
    aircraft_ne_m = np.array(
        [
            to_north_east(origin.to_position(lat_deg, lon_deg))
            for lat_deg, lon_deg in zip(track.lat_deg, track.lon_deg, strict=True)
        ]
    )
    lever_arm_ne_m = (compute_world_from_body_batch(track.angles_rad) @ nozzle["offset_m"])[:, :2]
    # Positions and directions are complex: north + east * 1j.
    nozzle_positions_m = (aircraft_ne_m + lever_arm_ne_m) @ (1, 1j)
    cross_track = 1j * np.exp(1j * np.angle(track.velocity_m_s[:, :2] @ (1, 1j)))
    samples_m = nozzle_positions_m[:, None] + cross_track[:, None] * np.linspace(-0.5, 0.5, 21) * nozzle["swath_m"]
    zones_m = to_local_metres(shapely.from_geojson((directory / "prescription.geojson").read_text()), origin)
    prescribed_area_m = shapely.union_all(shapely.get_parts(zones_m))
    return shapely.contains_xy(prescribed_area_m, samples_m.imag, samples_m.real).mean(axis=1) > 0.5


@pytest.mark.parametrize(("flight_name", "min_balanced_accuracy"), [("orchard", 0.95), ("peach", 0.9)])
@pytest.mark.slow
def test_shared_flight_prescription_matches_ground_truth(
    shared_directory, tmp_path, flight_name, min_balanced_accuracy
):
    directory = shared_directory / "flights" / flight_name
    metadata = yaml.safe_load((directory / "flight.yaml").read_text())
    rig = yaml.safe_load((directory / "rig.yaml").read_text())
    run_cli_ok("learn", directory / "scout", "--gsd", metadata["scout_gsd_m"], "--out", tmp_path / "model")
    arguments = [directory / "video.mp4", "--log", directory / "flight.tlog", "--config", directory / "rig.yaml"]
    options = ["--first-frame-at", metadata["first_frame_boot_s"], "--model", tmp_path / "model", "--rates", 20]
    run_cli_ok("scout", *arguments, *options, "--out", tmp_path)

    boot_s, distance_m, labels = np.loadtxt(directory / "truth.csv", delimiter=",", skiprows=1).T
    track = open_log(directory / "flight.tlog").build_trajectory().resample_at(boot_s)
    is_prescribed = classify_swaths(tmp_path, track, rig["nozzles"][0])
    step_m = np.gradient(distance_m)
    crop_recall = np.average(is_prescribed[labels == 1], weights=step_m[labels == 1])
    false_positive_rate = np.average(is_prescribed[labels == 0], weights=step_m[labels == 0])
    print(f"{flight_name}: crop recall {crop_recall:.3f}, false positives {false_positive_rate:.3f}")
    assert (crop_recall + 1 - false_positive_rate) / 2 > min_balanced_accuracy
    assert false_positive_rate < 0.06


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (("--rates", 20), "Pass --model"),
        (("--model", "paper"), "field model"),
        (("--model", "field", "--rates", RATES), "Pass --grader"),
        (("--model", "field", "--grader", SHIPPED_GRADER, "--rates", "hihg=10,unknown=20"), "'hihg'"),
        (("--first-frame-at", 9000), "does not overlap"),
    ],
)
def test_invalid_options_are_rejected_without_output(
    flight_arguments, spray_model_paths, tmp_path, options, expected_message
):
    options = [spray_model_paths.get(option, option) for option in options]
    assert expected_message in assert_cli_error("scout", *flight_arguments, *options, "--out", tmp_path / "out")
    assert not any(tmp_path.iterdir())


def test_existing_results_require_overwrite(flight_arguments, survey_directory):
    assert "--overwrite" in assert_cli_error("scout", *flight_arguments, "--out", survey_directory)


def test_overwrite_without_rates_retains_earlier_prescription(spray_model_paths, tmp_path):
    record_path = STORED / "record-v1.mcap"
    run_cli_ok("scout", record_path, "--model", spray_model_paths["field"], "--rates", 20, "--out", tmp_path)
    prescription = (tmp_path / "prescription.geojson").read_bytes()
    process = run_cli_ok("scout", record_path, "--out", tmp_path, "--overwrite")
    assert (tmp_path / "prescription.geojson").read_bytes() == prescription
    assert "prescription.geojson" in process.stderr
    assert not (tmp_path / "zones.geojson").exists()
