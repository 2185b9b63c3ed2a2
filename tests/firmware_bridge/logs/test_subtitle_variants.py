"""Subtitle containers, coordinate notations, and fields that resemble the height."""

import numpy as np
import pytest

from tests.support.log_writers import format_srt

POSITION = "GPS (101.2500, 14.3000, 15)"


def read_segment(make_log, *cues):
    return make_log(format_srt(cues), "clip.srt").segments[0]


@pytest.mark.parametrize(
    "cue",
    [
        "latitude:S35°15\u203236.0\u2033\nlongitude:W148°56\u203224.0\u2033",
        "[latitude: 35°15'36\"S] [longitude: 148°56'24\"W]",
        "lat: 35 deg 15' 36.00\" S, lon: 148 deg 56' 24.00\" W",
        "lat: S 35° 15.6' lon: W 148° 56.4'",
        "lat: -35°15'36'' lon: -148°56'24''",
        "lat: 35.26° S, lon: 148.94° W",
        "GPS (35°15'36\"S, 148°56'24\"W, 15)",
        "GPS(W: -148.-9400, S: -35.-2600, 37)",
    ],
)
def test_coordinate_notations_give_signed_degrees(make_log, cue):
    assert read_segment(make_log, cue, cue).position.values[0] == pytest.approx((-35.26, -148.94), abs=1e-9)


@pytest.mark.parametrize(
    "fields",
    [
        "Af Rect(X:0, Y:0, W:0, H:0), D 1.00m, H 24.50m, H.S 10.80m/s",
        "Face[W:640, H:480] H 24.50m",
        "Roi(H:480) H 24.5, V.S 0.00m/s",
        "W=640 H=480 BAROMETER:24.5",
        "12 km/h 3, ReH:24.5",
    ],
)
def test_other_fields_named_h_are_not_the_height(make_log, fields):
    assert read_segment(make_log, f"{POSITION}, {fields}").above_home.values.tolist() == [[24.5]]


def test_focus_box_gives_no_height_when_the_height_is_missing(make_log):
    assert not len(read_segment(make_log, f"Af Rect(X:0, Y:0, W:80, H:60), {POSITION}, H n/a").above_home)


def test_siyi_altitude_and_relative_yaw_are_not_used_and_rounding_is_reported(make_log):
    cue = (
        "2026-06-01_10-00-0{0} stream->FrameCnt:{0}\nlatitude:N47°12'0.{0}\"\nlongitude:E15°18'0.0\"\n"
        "rel_alt:352.4\nabs_alt:352.4\ngb_yaw:10.0, gb_pitch:-90.0, gb_roll:0.0"
    )
    segment = read_segment(make_log, *map(cue.format, range(4)))
    assert (len(segment.above_home), len(segment.view), len(segment.altitude)) == (0, 0, 4)
    assert "about 3 m" in segment.assumptions["rounding"]


def test_gimbal_angles_that_are_always_zero_are_unset(make_log):
    assert not len(read_segment(make_log, f"{POSITION}, G.PRY (0.0°, 0.0°, 0.0°)").view)


@pytest.mark.parametrize(("name", "encoding"), [("clip.ASS", "utf-8"), ("clip.ass", "utf-16"), ("clip", "utf-8-sig")])
def test_ass_cues_have_centisecond_times(make_log, name, encoding):
    lines = ["[Script Info]", "[Events]", "Format: Layer, Start, End, Style, Text"]
    lines += [
        f"Dialogue: 0,0:01:0{index}.25,0:01:0{index + 1}.25,Default,HOME(-95.1, 38.0) 2026.6.1 10:00:00"
        rf"\NGPS(W: 95.4000, N: 38.1000, 300)\NReH:12 \NISO:100"
        for index in range(2)
    ]
    (segment,) = make_log("\r\n".join(lines).encode(encoding), name).segments
    assert segment.position.at_s.tolist() == [60.25, 61.25]
    assert np.hstack([segment.position.values[0], segment.above_home.values[0]]).tolist() == [38.1, -95.4, 12]
