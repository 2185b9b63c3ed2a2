import os

import av
import numpy as np
import pytest

from edge.common.errors import InputError
from edge.common.video import count_frames, open_video
from tests.support.videos import CONSTANT_RATE_TIMES_MS, write_test_video

VARIABLE_RATE_TIMES_MS = [*CONSTANT_RATE_TIMES_MS[:20], *range(1500, 2500, 100), *range(2500, 2700, 20)]


def read_frame_times_ms(video):
    """Each frame's time in milliseconds, by its number."""
    return {
        round(video.retrieve_frame()[32, 32].mean() / 4 + 0.25): round(time_s * 1e3)
        for time_s in video.iter_frame_times_s()
    }


@pytest.mark.parametrize(("codec", "suffix"), [("libx264", "mp4"), ("libx265", "MOV"), ("libx264", "mkv")])
def test_frames_use_container_timestamps_and_gaps_are_counted(tmp_path, codec, suffix):
    video = open_video(write_test_video(tmp_path / f"v.{suffix}", [200 + ms for ms in VARIABLE_RATE_TIMES_MS], codec))
    assert read_frame_times_ms(video) == dict(enumerate(VARIABLE_RATE_TIMES_MS))
    assert (video.gap_count, video.missing_s, video.is_truncated) == (1, pytest.approx(0.867), False)


def test_reader_decodes_4k_h265(tmp_path):
    video = open_video(write_test_video(tmp_path / "v.mp4", CONSTANT_RATE_TIMES_MS[:1], "libx265", (3840, 2160)))
    assert (video.size_px, video.codec, read_frame_times_ms(video)) == ((3840, 2160), "hevc", {0: 0})


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_reader_applies_rotation_metadata(tmp_path, quarter_turns):
    plain, rotated = (
        open_video(write_test_video(tmp_path / f"{n}.mp4", [0, 33], rotation=90 * n)) for n in (0, quarter_turns)
    )
    assert np.array_equal(rotated.retrieve_frame(), np.rot90(plain.retrieve_frame(), quarter_turns))
    assert rotated.size_px == plain.size_px[:: -1 if quarter_turns % 2 else 1]


@pytest.mark.parametrize(
    "names",
    [
        ("DJI_0998.MP4", "DJI_0999.MP4", "DJI_1000.MP4"),
        ("p2.mp4", "P9.mp4", "p10.mp4"),
        ("GOPR0007.MP4", "GP010007.MP4", "GP020007.MP4"),
    ],
)
def test_parts_are_concatenated_in_recording_order(tmp_path, names):
    parts = [
        write_test_video(tmp_path / name, CONSTANT_RATE_TIMES_MS[:15], first=15 * n) for n, name in enumerate(names)
    ]
    (tmp_path / f"._{names[0]}").write_bytes(b"AppleDouble metadata")
    for video in (open_video(tmp_path), open_video(*parts)):
        assert read_frame_times_ms(video) == pytest.approx(dict(enumerate(CONSTANT_RATE_TIMES_MS[:45])), abs=2)
        assert (video.header_frame_count, video.gap_count, video.is_truncated) == (45, 0, False)


def test_reader_rejects_mismatched_or_duplicate_parts(tmp_path):
    first, other = (
        write_test_video(tmp_path / "a.mp4", [0, 33]),
        write_test_video(tmp_path / "b.mp4", [0, 33], size=(64, 64)),
    )
    for paths, cause in ((first, other), "another frame size"), ((first, first), "twice"):
        with pytest.raises(InputError, match=cause):
            open_video(*paths)


def test_truncated_part_is_read_to_its_end_and_next_part_retains_its_offset(tmp_path):
    truncated, next_part = (
        write_test_video(tmp_path / "a.mp4", CONSTANT_RATE_TIMES_MS[:45], movflags="faststart"),
        write_test_video(tmp_path / "b.mp4", [0, 33], first=45),
    )
    with av.open(str(truncated)) as file:
        end = [packet.pos for packet in file.demux()][20]
    truncated.write_bytes(truncated.read_bytes()[:end])
    alone, joined = open_video(truncated), open_video(truncated, next_part)
    assert (read_frame_times_ms(alone), alone.is_truncated, count_frames(alone)[0]) == (
        dict(enumerate(CONSTANT_RATE_TIMES_MS[:20])),
        True,
        20,
    )
    assert (read_frame_times_ms(joined)[45], joined.gap_count) == (pytest.approx(1500, abs=2), 1)


def test_frames_after_corruption_retain_their_timestamps(tmp_path):
    path = write_test_video(tmp_path / "v.mp4")
    with av.open(str(path)) as file:
        starts = [packet.pos for packet in file.demux()]
    data = path.read_bytes()
    path.write_bytes(data[: starts[20]] + bytes(starts[40] - starts[20]) + data[starts[40] :])
    video = open_video(path)
    assert read_frame_times_ms(video) == {n: ms for n, ms in enumerate(CONSTANT_RATE_TIMES_MS) if not 20 <= n < 40}
    assert video.gap_count == 1


@pytest.mark.parametrize("fraction", [0.3, 0.97])
def test_reader_reports_mp4_without_index(tmp_path, fraction):
    data = write_test_video(tmp_path / "v.mp4").read_bytes()
    (tmp_path / "v.mp4").write_bytes(data[: int(data.index(b"moov") * fraction)])
    with pytest.raises(InputError, match="has no index"):
        open_video(tmp_path / "v.mp4")


def test_reader_rejects_non_utf8_path(tmp_path):
    (path := tmp_path / os.fsdecode(b"ma\xefs.mp4")).write_bytes(b"")
    with pytest.raises(InputError, match="not UTF-8"):
        open_video(path)
