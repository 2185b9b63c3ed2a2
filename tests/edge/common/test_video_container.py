"""Videos whose header does not give the length that plays, and videos with a subtitle track."""

import struct
from fractions import Fraction

import av
import numpy as np
import pytest

from edge.common.video import count_frames, open_video
from edge.common.video_files import find_subtitles
from firmware_bridge.logs.subtitles import read_subtitles
from tests.support.log_writers import format_srt

FPS = 25
FRAME_COUNT = 50


def write_video(path, first_frame_index=0, sound_s=0, **options):
    """The muxer hides the frames with a negative index by an edit list."""
    with av.open(str(path), "w", options=options) as file:
        video = file.add_stream("libx264", FPS, width=32, height=32, pix_fmt="yuv420p")
        sound = file.add_stream("aac", 8000, layout="mono") if sound_s else None
        for index in range(FRAME_COUNT):
            frame = av.VideoFrame.from_ndarray(np.full((32, 32, 3), 4 * index, np.uint8))
            frame.pts = first_frame_index + index
            frame.time_base = Fraction(1, FPS)
            file.mux(video.encode(frame))
        file.mux(video.encode())
        if sound:
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound_s), np.float32), "fltp", "mono")
            samples.sample_rate = 8000
            samples.pts = 0
            file.mux(sound.encode(samples))
            file.mux(sound.encode())
    return path


def assert_length(path, frame_count):
    video = open_video(path)
    assert (video.header_frame_count, count_frames(video)[0]) == (frame_count, frame_count)
    assert (len(list(video.iter_frame_times_s())), video.is_truncated) == (frame_count, False)
    assert video.header_duration_s == pytest.approx(video.latest_s + 1 / video.fps, abs=0.005)


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    path = write_video(tmp_path / "trimmed.mp4", first_frame_index=-20)
    assert_length(path, 30)
    data = bytearray(path.read_bytes())
    duration_offset = data.rindex(b"elst") + 12
    struct.pack_into(">I", data, duration_offset, struct.unpack_from(">I", data, duration_offset)[0] // 3)
    path.write_bytes(data)
    assert_length(path, 10)


@pytest.mark.parametrize(
    ("name", "options"), [("v.mkv", {}), ("v.ts", {}), ("v.mp4", {}), ("v.mp4", {"movflags": "empty_moov"})]
)
def test_longer_sound_track_does_not_lengthen_the_video(tmp_path, name, options):
    assert_length(write_video(tmp_path / name, sound_s=5, **options), FRAME_COUNT)


def test_truncated_matroska_is_reported(tmp_path):
    path = write_video(tmp_path / "v.mkv")
    with av.open(str(path)) as file:
        end = [packet.pos for packet in file.demux()][20]
    path.write_bytes(path.read_bytes()[:end])
    video = open_video(path)
    assert (len(list(video.iter_frame_times_s())), video.is_truncated) == (20, True)


def test_subtitle_track_is_read_unless_there_is_a_subtitle_file(tmp_path):
    plain_path = write_video(tmp_path / "plain.mp4")
    subtitle_path = tmp_path / "cues.srt"
    subtitle_path.write_text(format_srt(["GPS (101.25, 14.3, 15), H 10.00m"] * 2))
    path = tmp_path / "clip.mkv"
    with av.open(str(path), "w") as output, av.open(str(plain_path)) as video, av.open(str(subtitle_path)) as cues:
        streams = [output.add_stream_from_template(source.streams[0]) for source in (video, cues)]
        for source, stream in zip((video, cues), streams, strict=True):
            for packet in source.demux():
                if packet.size:
                    packet.stream = stream
                    output.mux(packet)
    assert (find_subtitles(plain_path), find_subtitles(path)) == (None, path)
    (segment,) = read_subtitles([(path, 0)]).segments
    assert (segment.position.at_s.tolist(), segment.position.values[0].tolist()) == ([0, 1], [14.3, 101.25])
    sidecar_path = subtitle_path.rename(tmp_path / "clip.ass")
    assert find_subtitles(path) == sidecar_path


def test_timed_text_track_of_an_mp4_is_read_without_its_styles(tmp_path):
    text = b"GPS (101.25, 14.3, 15), H 10.00m"
    path = tmp_path / "clip.MP4"
    with av.open(str(path), "w", format="mp4") as output, av.open(str(write_video(tmp_path / "plain.mp4"))) as source:
        video = output.add_stream_from_template(source.streams[0])
        subtitles = output.add_mux_stream("mov_text")
        for packet in source.demux():
            if packet.size:
                packet.stream = video
                output.mux(packet)
        for second in range(2):
            packet = av.Packet(len(text).to_bytes(2, "big") + text + b"\0\0\0\x14styl rel_alt: 99")
            packet.stream = subtitles
            packet.time_base = Fraction(1)
            packet.pts = packet.dts = second
            packet.duration = 1
            output.mux(packet)
    (segment,) = read_subtitles([(find_subtitles(path), 0)]).segments
    assert (segment.position.at_s.tolist(), segment.above_home.values.tolist()) == ([0, 1], [[10], [10]])
