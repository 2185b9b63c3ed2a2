"""The text of a drone's subtitles, with SubRip time codes: from an .SRT or .ASS file, or from a track of a video."""

import codecs
import re
from pathlib import Path

from firmware_bridge.errors import LinkError

MAX_FILE_BYTES = 256 << 20
ASS_SIGNATURE = "[Script Info]"
ASS_DIALOGUE = re.compile(r"(?mi)^dialogue:[^,\n]{0,20},[ \t]{0,8}(\d{1,3}:\d\d:\d\d)[.:](\d{1,3}),")
VIDEO_SIGNATURE = re.compile(rb"....(?:ftyp|moov|mdat|wide)|\x1a\x45\xdf\xa3", re.DOTALL)  # MP4, MOV and Matroska


def read_subtitle_text(path: Path) -> str:
    with path.open("rb") as file:
        header = file.read(8)
    if VIDEO_SIGNATURE.match(header):
        text = _read_subtitle_track(path)
    elif path.stat().st_size > MAX_FILE_BYTES:
        raise LinkError(f"Subtitle file {path} is larger than {MAX_FILE_BYTES >> 20} MB. Split it with its video.")
    else:
        is_utf16 = header.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        text = path.read_text("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if "Dialogue:" in text:
        text = ASS_DIALOGUE.sub(lambda match: f"{match[1]},{match[2]:0<3} --> ", text)
    return text.replace("\\N", "\n").replace("\\h", " ")  # ASS's line break and no-break space


def _read_subtitle_track(path: Path) -> str:
    """Return the longest subtitle track, timed from the video's first frame. The others are titles or chapters."""
    import av

    try:
        with path.open("rb") as file, av.open(file) as container:
            if not (container.streams.subtitles and container.streams.video):
                raise LinkError(f"Video {path} has no readable subtitle track. Pass the flight's log as --log.")
            video = container.streams.video[0]
            start_s = float((video.start_time or 0) * (video.time_base or 0))
            cues_by_track: dict[int, list[str]] = {stream.index: [] for stream in container.streams.subtitles}
            for packet in container.demux(*container.streams.subtitles):
                payload = bytes(packet)
                if packet.stream.codec_context and packet.stream.codec_context.name == "mov_text":
                    payload = payload[2 : 2 + int.from_bytes(payload[:2], "big")]  # styles may follow the text
                if payload and packet.pts is not None and (at_s := packet.pts * packet.time_base - start_s) >= 0:
                    cues_by_track[packet.stream.index].append(_format_cue(at_s, payload.decode(errors="replace")))
    except av.FFmpegError as error:
        raise LinkError(f"The subtitle track of {path} cannot be read ({error.strerror}). Copy it again.") from None
    return max(map("".join, cues_by_track.values()), key=len)


def _format_cue(at_s: float, text: str) -> str:
    seconds, milliseconds = divmod(round(at_s * 1000), 1000)
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02},{milliseconds:03} -->\n{text}\n"
