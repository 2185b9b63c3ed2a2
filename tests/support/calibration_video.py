"""Videos of calibration targets."""

from edge.common.video import create_video_writer


def write_video(frames, path):
    """Write 640x360 BGR `frames` at 2 fps, so that the calibration samples every one."""
    writer = create_video_writer(path, 2, (640, 360))
    for frame in frames:
        writer.write(frame)
    writer.release()
    return path
