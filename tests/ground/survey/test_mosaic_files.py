"""Export of a mosaic as a tiled KMZ overlay."""

import tempfile
import zipfile
from xml.etree import ElementTree

import numpy as np
from PIL import Image

from ground.survey import mosaic_files, tiles
from ground.survey.flight import CandidateFrame, SurveyFlight
from ground.survey.frame_footprint import FrameFootprint
from ground.survey.mosaic import FlightMosaic
from sim.demo import DEMO_RIG
from sim.world.autopilot.autopilot import HOME

PX_PER_CELL = 4


def test_detail_tiles_cover_each_data_pixel_exactly_once(monkeypatch, tmp_path):
    monkeypatch.setattr(mosaic_files, "OVERVIEW_SIDE_PX", 100)
    camera = DEMO_RIG.camera.build_camera(64, 36)
    footprint = FrameFootprint(camera, camera.compute_pixel_from_ground(0, 0, 45, (0, 0, 0.5)))
    candidate = CandidateFrame(footprint, lambda: np.full((36, 64, 3), 99, np.uint8))
    with tempfile.TemporaryFile() as spill_file:
        mosaic = FlightMosaic(PX_PER_CELL, spill_file)
        extent = mosaic.add_flight(SurveyFlight("test", HOME, iter([candidate])), lambda *_: None)
        mosaic_files.write_kmz(tmp_path / "a.kmz", mosaic, extent, HOME)
        _, has_data = mosaic.read_image(extent)

    pixel_grid = tiles.to_pixel_grid(extent, PX_PER_CELL).to_lat_lon_grid(HOME)
    coverage_counts = np.zeros(has_data.shape, int)
    with zipfile.ZipFile(tmp_path / "a.kmz") as kmz:
        for overlay in ElementTree.fromstring(kmz.read("doc.kml")).findall(".//{*}GroundOverlay[{*}Region]"):
            corner_deg = [float(overlay.findtext(f"{{*}}LatLonBox/{{*}}{side}")) for side in ("west", "north")]
            left, top = np.rint(pixel_grid.to_column_row(np.array(corner_deg))).astype(int)
            alpha = np.array(Image.open(kmz.open(overlay.findtext(".//{*}href"))).convert("RGBA"))[..., 3]
            coverage_counts[top : top + alpha.shape[0], left : left + alpha.shape[1]] += alpha > 0
    assert np.array_equal(coverage_counts, has_data)
