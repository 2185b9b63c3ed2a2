"""Reading of the subtitle dialects of camera drones."""

import numpy as np
import pytest

from firmware_bridge.errors import LinkError
from firmware_bridge.logs import open_log
from tests.support.log_writers import format_srt

LAT = 36.614612
LON = -6.112034


@pytest.mark.parametrize(
    ("name", "first_position", "height_m", "cues", "missing_position_count"),
    [
        ("MAVIC3.head.srt", (3.41531, -3.3744), -2.4, 300, 0),
        ("air2s.srt", (41.424724, 2.234156), None, 17, 0),
        ("broken_incomplete.SRT", (-34.7383, -58.4563), 20.1, 20, 1),
        ("broken_incomplete2.SRT", (-34.86995, -57.823395), None, 6, 2),
        ("m2zoom.head.SRT", (31.452012, 74.398751), None, 300, 0),
        ("mavic_2_style.SRT", (-20.2533, 149.0251), None, 468, 0),
        ("mavic_2pro_new.head.SRT", (-35.080155, -60.286702), None, 300, 0),
        ("mavic_mini.SRT", (48.0771, -121.7458), 200.7, 117, 0),
        ("mavic_pro.SRT", (-20.2533, 149.0251), 1.9, 468, 0),
        ("mavic_pro_buggy.SRT", (42.4668, -1.2218), 0, 546, 16),
        ("old_format.SRT", (-20.2533, 149.0251), 1.9, 468, 0),
        ("p4p_sample.SRT", (47.4692, 8.209), 45.6, 5, 0),
    ],
)
def test_real_subtitles_yield_expected_position_height_and_counts(
    shared_directory, name, first_position, height_m, cues, missing_position_count
):
    log = open_log(shared_directory / "data/files/dji-srt" / name)
    (segment,) = log.segments
    assert segment.position.values[0] == pytest.approx(first_position, abs=1e-8)
    assert segment.above_home.values[:1, 0].tolist() == ([] if height_m is None else [pytest.approx(height_m)])
    assert (log.metadata["cues"], log.metadata["cues_without_position"]) == (cues, missing_position_count)
    assert np.abs(segment.position.values - first_position).max() < 0.05


@pytest.mark.parametrize(
    ("name", "expected_message"), [("mavic_air.SRT", "no position"), ("broken_empty2.SRT", "no timed cue")]
)
def test_subtitles_without_telemetry_are_rejected_with_reason(shared_directory, name, expected_message):
    with pytest.raises(LinkError, match=expected_message):
        open_log(shared_directory / "data/files/dji-srt" / name).build_trajectory()


@pytest.mark.parametrize(
    ("cue_text", "position", "height_m", "view_deg"),
    [
        (f"GPS({LAT},{LON},0.0M) BAROMETER:12.5M", (LAT, LON), 12.5, None),
        (f"GPS({LAT},{LON},69.8) BAROMETER(12.5) HOME(1.0,2.0)", (LAT, LON), 12.5, None),
        (f"HOME(1.0,2.0)\nGPS({LON},{LAT},17) BAROMETER:12.5", (LAT, LON), 12.5, None),
        (f"GPS({LAT},-122.5,17) BAROMETER:12.5", (LAT, -122.5), 12.5, None),
        (f"GPS(-122.5,{LAT},0.0M) BAROMETER:12.5M", (LAT, -122.5), 12.5, None),
        (f"EV 0, DZOOM 1.000, GPS ({LON}, {LAT}, 26), D 4.1m, H 41.0ft, H.S 4.8m/s", (LAT, LON), 12.4968, None),
        (f"HOME(W: 1.0, N: 2.0)\nGPS(W: {-LON}, S: {LAT}, 21.00m)", (-LAT, LON), None, None),
        (
            f"RTK ({LON}, {LAT}, 28), HOME (1.0, 2.0, 3.5m), H 12.5m, "
            "F.PRY (-5.3°, 2.1°, 28.3°), G.PRY (-70.0°, 0.0°, 28.2°)",
            (LAT, LON),
            12.5,
            (0, 20, 28.2),
        ),
        (
            f"[latitude: {LAT}] [longitude: {LON}] [rel_alt: 12.5 abs_alt: 97.8]\n[drone_yaw: -20 drone_pitch: 2 "
            "drone_roll: 1]\n[gb_yaw: -150.0 gb_pitch: -90.0 gb_roll: 180.0]\n\n0\n[dzoom_ratio: 10000, delta:0]",
            (LAT, LON),
            12.5,
            (0, 0, 30),
        ),
        (
            f"[LATITUDE : {LAT}] [LONGTITUDE : {LON}] [Drone: Yaw:9.5, Pitch:4.5, Roll:-0.1]\n</font>",
            (LAT, LON),
            None,
            None,
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_dialect_yields_position_height_and_view(make_log, cue_text, position, height_m, view_deg, newline):
    trajectory = make_log("\ufeff" + format_srt([cue_text] * 3).replace("\n", newline)).build_trajectory()
    assert (trajectory.lat_deg[0], trajectory.lon_deg[0]) == pytest.approx(position, abs=1e-8)
    assert trajectory.height_m[0] == pytest.approx(height_m or np.nan, nan_ok=True)
    if view_deg is None:
        assert trajectory.view_rad is None
    else:
        assert np.degrees(trajectory.view_rad[0]) == pytest.approx(view_deg, abs=1e-6)


def test_zero_truncated_and_outlier_positions_are_discarded(make_log):
    cue_texts = [f"[latitude: {LAT + index * 4e-5:.6f}] [longitude: {LON}]" for index in range(30)]
    cue_texts[:2] = ["[latitude: 0.000000] [longitude: 0.000000]", f"[latitude: {LAT}] [longitude: 0.000000]"]
    cue_texts[10:16] = [
        "GPS(N/A,N/A,0)",
        "GPS (index/a, index/a, 0)",
        "GPS(0.0000,0.0000,0)",
        "",
        f"[latitude: {LAT}] [longitude: -6.11",
        "",
    ]
    cue_texts[20] = f"[latitude: 3.614612] [longitude: {LON}]"
    log = make_log(format_srt(cue_texts).rstrip()[:-4])
    trajectory = log.build_trajectory().resample_at(np.arange(30))
    assert np.flatnonzero(np.isnan(trajectory.lat_deg)).tolist() == [0, 1, *range(10, 16), 29]
    assert np.nanmax(np.abs(trajectory.lat_deg - LAT - np.arange(30) * 4e-5) + np.abs(trajectory.lon_deg - LON)) < 1e-7
    assert (log.segments[0].position.gap_mask.sum(), log.metadata["cues_without_position"]) == (1, 10)


@pytest.mark.parametrize(
    ("cue_hz", "gps_hz", "decimals", "tolerance"), [(30, 5, 6, 0.03), (30, 1, 6, 0.03), (1, 1, 4, 0.15)]
)
def test_velocity_is_constant_despite_repeated_and_rounded_positions(make_log, cue_hz, gps_hz, decimals, tolerance):
    fix_times_s = np.arange(40 * cue_hz) // (cue_hz // gps_hz) / gps_hz
    cue_texts = [f"[latitude: {LAT + 4 * at_s / 111_000:.{decimals}f}] [longitude: 8.5]" for at_s in fix_times_s]
    trajectory = make_log(format_srt(cue_texts, 1 / cue_hz)).build_trajectory().resample_at(np.arange(6, 33, 0.1))
    assert trajectory.velocity_m_s[:, 0] == pytest.approx(4, rel=tolerance)
    assert trajectory.angles_rad == pytest.approx(0, abs=1e-3)


def test_utf16_subtitles_are_decoded(make_log):
    content = format_srt([f"[latitude: {LAT}] [longitude: {LON}]"] * 3).encode("utf-16")
    assert make_log(content, "log.srt").build_trajectory().lat_deg[0] == pytest.approx(LAT)
