"""Small encoded videos whose frames can be identified."""

from fractions import Fraction

import av
import numpy as np

CONSTANT_RATE_TIMES_MS = [round(n * 1000 / 30) for n in range(60)]


def write_test_video(
    path, times_ms=CONSTANT_RATE_TIMES_MS, codec="libx264", size=(96, 64), first=0, rotation=0, **options
):
    """Each frame's grey level is four times its number, but for a white top left corner."""
    with av.open(str(path), "w", options=options) as file:
        tuning = {"x265-params": "log-level=none:pools=none", "g": "10", "crf": "10", "preset": "ultrafast"}
        stream = file.add_stream(codec, 30, options=tuning, width=size[0], height=size[1], pix_fmt="yuv420p")
        stream.time_base = stream.codec_context.time_base = Fraction(1, 1000)
        if rotation:
            stream.set_display_rotation(rotation)
        for number, time_ms in enumerate(times_ms, first):
            pixels = np.full((size[1], size[0], 3), 4 * number, np.uint8)
            pixels[:16, :16] = 255
            frame = av.VideoFrame.from_ndarray(pixels)
            frame.pts, frame.time_base = time_ms, Fraction(1, 1000)
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path
