"""Positions and angles that are only in XMP, in several packets, or unset."""

import math
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from firmware_bridge.logs import open_log
from firmware_bridge.logs.photos import read_photo_metadata
from tests.support.log_writers import write_geotagged_jpeg


def read_packets(tmp_path, *packets):
    path = tmp_path / "photo.jpg"
    Image.new("RGB", (16, 16)).save(path)
    payloads = [b"http://ns.adobe.com/xap/1.0/\0" + f"<rdf:Description {packet}/>".encode() for packet in packets]
    segments = [b"\xff\xe1" + (len(payload) + 2).to_bytes(2, "big") + payload for payload in payloads]
    data = path.read_bytes()
    path.write_bytes(data[:2] + b"".join(segments) + data[2:])
    return read_photo_metadata(path)


@pytest.mark.parametrize(
    "packet",
    [
        'exif:GPSLatitude="33,30.6S" exif:GPSLongitude="60,15.3W" exif:GPSAltitude="710/10" exif:GPSAltitudeRef="1"',
        "><exif:GPSLatitude>33,30,36S</exif:GPSLatitude>\n<exif:GPSLongitude>60,15,18W</exif:GPSLongitude>"
        "<exif:GPSAltitude>-71</exif:GPSAltitude><x",
        'dji:GpsLatitude="-33.51" dji:GpsLongtitude="-60.255" dji:AbsoluteAltitude="-71.0"',
        'e:GPSLatitude="33.51" e:GPSLatitudeRef="S" e:GPSLongitude="60.255" e:GPSLongitudeRef="W" e:GPSAltitude="-71"',
    ],
)
def test_position_is_read_from_xmp(tmp_path, packet):
    photo = read_packets(tmp_path, packet)
    assert (photo.lat_deg, photo.lon_deg, photo.altitude_m) == pytest.approx((-33.51, -60.255, -71))


def test_all_packets_are_read_and_the_first_value_is_used(tmp_path):
    photo = read_packets(
        tmp_path, 'a:RelativeAltitude="+30.5"', 'a:RelativeAltitude="0" xmp:CreateDate="2026-06-01T10:00:02.5+02:00"'
    )
    assert (photo.above_home_m, photo.capture_time) == (30.5, datetime(2026, 6, 1, 10, 0, 2, 500_000))


@pytest.mark.parametrize(("pitch_deg", "view_count"), [(0, 0), (-90, 2)])
def test_gimbal_angles_of_zero_are_unset_and_the_aircraft_gives_the_heading(tmp_path, pitch_deg, view_count):
    xmp = {"GimbalRollDegree": 0, "GimbalPitchDegree": pitch_deg, "GimbalYawDegree": 0}
    xmp |= {"FlightRollDegree": 1, "FlightPitchDegree": -4, "FlightYawDegree": 90}
    for second in range(2):
        capture_time = datetime(2026, 6, 1, 10, 0, second)
        write_geotagged_jpeg(tmp_path / f"{second}.jpg", np.zeros((16, 16, 3), np.uint8), capture_time, 47, 15, xmp)
    (segment,) = open_log(tmp_path).segments
    assert (len(segment.view), segment.attitude.values[0, 2]) == (view_count, pytest.approx(math.pi / 2))
