"""File inspection, on synthetic and real files."""

import json

import numpy as np
import pytest

from edge.common.errors import InputError
from firmware_bridge.errors import LinkError
from ground.inspection import inspect_path
from models.errors import ModelError
from tests.support.cli import assert_cli_error, run_cli_ok
from tests.support.log_writers import CAMERA_START_TIME, format_srt, write_geotagged_jpeg
from tests.support.paths import STORED
from tests.support.videos import write_test_video


def test_log_is_described_as_json_and_text(tmp_path):
    path = tmp_path / "DJI.SRT"
    path.write_text(format_srt([f"GPS (8.2, {47.5 + index * 1e-4:.6f}, 9), H {index}.0m" for index in range(5)]))
    metadata = json.loads(run_cli_ok("inspect", path, "--json").stdout)
    assert (metadata["kind"], metadata["duration_s"], metadata["first_position"]) == (
        "srt",
        5,
        {"lat": 47.5, "lon": 8.2},
    )
    assert (metadata["flown_m"], metadata["height_m"], metadata["rates_hz"]) == (44, [0, 4], {"position": 1})
    assert "first_position:\n  lat: 47.5\n  lon: 8.2\n" in run_cli_ok("inspect", path).stdout


@pytest.mark.parametrize(
    ("name", "kind", "duration_s", "lat_lon_deg"),
    [
        ("flight-logs/vtol.tlog", "tlog", 208.5, (-35.3629904, 149.1649392)),
        ("flight-logs/log171.bin", "dataflash", 242.6, (-35.3623714, 149.1658533)),
        ("flight-logs/sample_log_small.ulg", "ulog", 6.5, (63.4170622, 10.4082151)),
        ("dji-srt/mavic_air.SRT", "srt", 0.08, None),
        ("../aerial/dji-photo/DJI_0018.jpg", "photograph", None, (46.8426071, -91.9945599)),
        ("../aerial/nonspray-caliterra", "photos", 95, (30.1711383, -98.08935)),
        ("isoxml/v3/grid_type_2/GRD00001.bin", "ISOXML", None, (48.1442998, 15.1425651)),
        ("boundaries/flightarea.kml", "KML", None, (50.8569337, 8.6829011)),
        ("calibration/camera_info.yaml", "camera_info", None, None),
    ],
)
def test_real_file_kind_duration_and_position(shared_directory, name, kind, duration_s, lat_lon_deg):
    metadata = inspect_path(shared_directory / "data/files" / name)
    assert (metadata["kind"], metadata.get("duration_s")) == (kind, pytest.approx(duration_s, abs=0.05))
    assert metadata.get("first_position") == ({"lat": lat_lon_deg[0], "lon": lat_lon_deg[1]} if lat_lon_deg else None)


def test_every_real_file_serialises_to_strict_json(shared_directory):
    paths = [
        path
        for path in (shared_directory / "data/files").rglob("*.*")
        if not path.name.startswith(("LICENSE", "SOURCE"))
    ]
    for path in paths:
        if path.name != "broken_empty2.SRT":
            assert json.dumps(inspect_path(path), allow_nan=False)
    assert len(paths) > 50


def test_rig_table_directory_model_and_record_are_described(tmp_path):
    rig_text = "camera: {hfov_deg: 70, source: 'rtsp://me:secret@cam'}\n"
    rig_text += "nozzles: [{servo: 9, swath_m: 1, open_delay_s: 0, close_delay_s: 0}]"
    (tmp_path / "rig.YML").write_text(rig_text)
    (tmp_path / "t.csv").write_text("Trial, 2024;\n\nplot;SPAD\na;1,5\n;\nb;2\n", "utf-8-sig")
    assert inspect_path(tmp_path / "rig.YML")["camera"] == {"hfov_deg": 70}
    assert inspect_path(tmp_path / "t.csv") == {"kind": "table", "columns": ["plot", "SPAD"], "rows": 2}
    assert inspect_path(tmp_path) == {"kind": "folder", "entries": {".yml": 1, ".csv": 1}}
    assert [inspect_path(STORED / f"{kind}-v1.model")["model_kind"] for kind in ("field", "paper")] == [
        "field",
        "paper",
    ]
    record = inspect_path(STORED / "record-v1.mcap")
    assert (record["kind"], record["duration_s"], round(record["first_position"]["lat"], 2)) == ("record", 1.7, -35.36)


def test_text_outside_locale_encoding_is_escaped(tmp_path):
    (tmp_path / "t.csv").write_text("plot,Dünger\na,1\n", "utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert r"columns: plot, D\xfcnger" in run_cli_ok("inspect", tmp_path / "t.csv", env=ascii_locale).stdout


def test_video_and_photo_are_described(tmp_path):
    (tmp_path / "v.srt").touch()
    metadata = inspect_path(write_test_video(tmp_path / "v.mp4", rotation=90))
    assert (metadata["duration_s"], metadata["frames"], metadata["size_px"]) == (
        pytest.approx(2, abs=0.01),
        60,
        (64, 96),
    )
    assert (metadata["codec"], metadata["cut_short"], metadata["subtitles"]) == ("h264", False, ["v.srt"])
    write_geotagged_jpeg(
        tmp_path / "p.jpg", np.zeros((16, 32, 3), np.uint8), CAMERA_START_TIME, -1.5, 30.25, {"RelativeAltitude": 12}
    )
    metadata = inspect_path(tmp_path / "p.jpg")
    assert (metadata["first_position"], metadata["height_m"], metadata["size_px"]) == (
        {"lat": -1.5, "lon": 30.25},
        12,
        (32, 16),
    )


@pytest.mark.parametrize(
    "suffix", ["tlog", "BIN", "ulg", "srt", "mp4", "jpg", "mcap", "model", "yaml", "xlsx", "kml", "doc"]
)
@pytest.mark.parametrize("content", [b"", b"PK\x03\x04" + bytes(range(128, 256)) * 9])
def test_error_names_invalid_file(tmp_path, suffix, content):
    path = tmp_path / f"invalid.{suffix}"
    path.write_bytes(content)
    with pytest.raises((InputError, LinkError, ModelError), match=path.name):
        inspect_path(path)


def test_missing_file_is_rejected(tmp_path):
    assert "not a file" in assert_cli_error("inspect", tmp_path / "none.tlog")
