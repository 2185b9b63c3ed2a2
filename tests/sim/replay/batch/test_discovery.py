"""Matching of videos with their logs, rigs and notes."""

import shlex

import pytest

from tests.support.flight_directories import create_and_discover_flights


@pytest.mark.parametrize(
    ("file_specs", "expected_logs"),
    [
        ("a/video.mp4 a/flight.BIN a/flight.tlog a/scout/s.jpg", {"a/video.mp4": "a/flight.tlog"}),
        ("f/v.mp4 f/x.ulg out/commands.tlog out/annotated.mp4 .old/v.mp4 f/._v.mp4", {"f/v.mp4": "f/x.ulg"}),
        ("A.MOV a.tlog b.mp4 B.BIN c.mp4 7.bin", {"A.MOV": "a.tlog", "b.mp4": "B.BIN", "c.mp4": "7.bin"}),
        (
            "videos/a.mp4 videos/b.mp4 Logs/a.BIN Logs/b.BIN",
            {"videos/a.mp4": "Logs/a.BIN", "videos/b.mp4": "Logs/b.BIN"},
        ),
        (
            "d/DCIM/100/1.MP4 d/DCIM/100/2.MP4 d/x.tlog",
            {"d/DCIM/100/1.MP4": "d/x.tlog", "d/DCIM/100/2.MP4": "d/x.tlog"},
        ),
        ("DJI_1.MP4 DJI_1.SRT x.tlog r/flight-0001.mcap", {"DJI_1.MP4": None, "r/flight-0001.mcap": None}),
        ("v.mp4 1.BIN 2.BIN 'v.yaml=log: 2.BIN'", {"v.mp4": "2.BIN"}),
    ],
)
def test_each_video_is_matched_with_its_log(tmp_path, file_specs, expected_logs):
    flights = create_and_discover_flights(tmp_path, *shlex.split(file_specs))
    assert flights.keys() == expected_logs.keys()
    for name, log_name in expected_logs.items():
        assert flights[name].error is None
        assert flights[name].log_path == (tmp_path / log_name if log_name else None)


def test_notes_join_video_parts_and_ambiguities_are_reported(tmp_path):
    flights = create_and_discover_flights(
        tmp_path,
        *("rig.yaml", "parts/10.mp4", "parts/9.mp4", "parts/f.tlog", "parts/rig.yaml", "parts/truth.csv"),
        "parts/flight.yaml=first_frame_boot_s: 4.5\npilot: Ann",
        *("none/v.mp4", "other/x.tlog", "two/v.mp4", "two/1.BIN", "two/2.BIN"),
        *("typo/v.mp4", "typo/v.tlog", "typo/flight.yaml=first_frame_s: 3", "plain/v.mp4", "plain/v.tlog"),
    )
    joined_flight = flights["parts/9.mp4"]
    assert [path.name for path in joined_flight.footage_paths] == ["9.mp4", "10.mp4"]
    assert joined_flight.notes.first_frame_boot_s == 4.5
    assert joined_flight.rig_path == tmp_path / "parts/rig.yaml"
    assert joined_flight.truth_path == tmp_path / "parts/truth.csv"
    assert flights["plain/v.mp4"].rig_path == tmp_path / "rig.yaml"
    assert "no log" in flights["none/v.mp4"].error
    assert "any of 2" in flights["two/v.mp4"].error
    assert "Did you mean first_frame_boot_s" in flights["typo/v.mp4"].error
