"""File naming conventions of cameras."""

import re
from pathlib import Path

from edge.common.video_container import has_subtitle_track

RAW_STREAM_SUFFIXES = {".h264", ".264", ".h265", ".265", ".hevc"}
VIDEO_SUFFIXES = {".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".m2ts", ".ts", ".webm", ".mpg"} | RAW_STREAM_SUFFIXES
GOPRO_NAME = re.compile(r"(?:gopr|g[hxp](?P<part>\d\d))(?P<recording>\d{4})")
SUBTITLE_SUFFIXES = ".SRT", ".srt", ".Srt", ".ASS", ".ass"


def list_video_parts(directory: Path) -> list[Path]:
    """List the videos in `directory`, in the order in which a camera records them."""
    paths = (path for path in directory.iterdir() if not path.name.startswith("."))
    return sorted((path for path in paths if path.suffix.lower() in VIDEO_SUFFIXES), key=_make_sort_key)


def _make_sort_key(path: Path) -> list[str]:
    """Make a natural sort key. GoPro puts the part number before the recording number, so those two are swapped."""
    name = path.stem.lower()
    if gopro := GOPRO_NAME.fullmatch(name):
        name = f"gopro{gopro['recording']}_{gopro['part'] or 0}"
    return [token.rjust(20, "0") if token.isdecimal() else token for token in re.split(r"(\d+)", name)]


def find_subtitle_sidecar(video_path: Path) -> Path | None:
    candidates = (video_path.with_suffix(suffix) for suffix in SUBTITLE_SUFFIXES)
    return next((path for path in candidates if path.is_file()), None)


def find_subtitles(video_path: Path) -> Path | None:
    """Return the video's subtitle file, or else the video itself if it has a subtitle track."""
    if sidecar_path := find_subtitle_sidecar(video_path):
        return sidecar_path
    return video_path if video_path.is_file() and has_subtitle_track(video_path) else None
