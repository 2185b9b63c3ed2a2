"""Conversion of a simulated flight into the formats of other aircraft and cameras: SRT, geotagged JPEG and ULog."""

import struct
from datetime import datetime, timedelta

import cv2
import numpy as np
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

from edge.common.video import Video, create_video_writer
from firmware_bridge.logs import open_log

CAMERA_START_TIME = datetime(2024, 5, 1, 9, 30)
VIDEO_FPS = 30
HOME_ALTITUDE_M = 584.0
NAMED_POSITION = "[iso : 100] [latitude: {lat:.6f}] [longitude: {lon:.6f}] "
# Cue templates, formatted with the dictionaries that `sample_flight_states` returns.
SUBTITLE_DIALECTS = {
    "gimbal": NAMED_POSITION
    + "[rel_alt: {up:.3f} abs_alt: 600] [gb_yaw: {yaw:.1f} gb_pitch: {pitch:.1f} gb_roll: {roll:.1f}]",
    "height": NAMED_POSITION + "[rel_alt: {up:.3f} abs_alt: {altitude:.3f}]",
    "altitude": NAMED_POSITION + "[altitude: {altitude:.3f}]",
    "compact": "F/5.6, SS 400, GPS ({lon:.6f}, {lat:.6f}, 15), D 9.0m, H {up:.2f}m, H.S 4.00m/s, V.S 0.00m/s, "
    "F.PRY (0.0°, 0.0°, {heading:.1f}°), G.PRY ({pitch:.1f}°, {roll:.1f}°, {yaw:.1f}°)",
    "coarse": "HOME(1.0,2.0) 2017.08.05 14:11:51\nGPS({lon:.4f},{lat:.4f},16) BAROMETER:{up:.1f}",
}


def compute_gimbal_rotations(angles_rad, tilt_deg=0):
    """Return the gimbal orientations that match a fixed camera on an airframe with the attitudes `angles_rad`."""
    return Rotation.from_euler("xyz", angles_rad) * Rotation.from_euler("y", tilt_deg - 90, degrees=True)


def sample_flight_states(log_path, boot_s, tilt_deg=0):
    """Return the position, gimbal angles and heading at each time in `boot_s` for which the log has a pose."""
    trajectory = open_log(log_path).build_trajectory(height_from="home").resample_at(boot_s)
    trajectory = trajectory.resample_at(trajectory.boot_s[trajectory.has_pose])
    # The small offset avoids gimbal lock at a pitch of exactly -90 degrees.
    roll_deg, pitch_deg, yaw_deg = (
        compute_gimbal_rotations(trajectory.angles_rad + 1e-5, tilt_deg).as_euler("xyz", degrees=True).T
    )
    columns = {
        "lat": trajectory.lat_deg,
        "lon": trajectory.lon_deg,
        "up": trajectory.height_m,
        "altitude": trajectory.height_m + HOME_ALTITUDE_M,
        "roll": roll_deg,
        "pitch": pitch_deg,
        "yaw": yaw_deg,
        "heading": np.degrees(trajectory.angles_rad[:, 2]),
    }
    return [{name: float(values[index]) for name, values in columns.items()} for index in range(len(trajectory.boot_s))]


def write_stabilised_video(video_path, log_path, first_frame_boot_s, camera_settings, output_path):
    """Warp each frame to remove the airframe's roll and pitch, as a gimbal that follows the heading does."""
    video = Video(video_path)
    trajectory = open_log(log_path).build_trajectory()
    writer = create_video_writer(output_path, VIDEO_FPS, video.size_px)
    camera = camera_settings.build_camera(*video.size_px)
    level_from_ground = camera.compute_pixel_from_ground(0, 0, 1000, (0, 0, 0))
    for video_s in video.iter_frame_times_s():
        roll_rad, pitch_rad, _ = np.nan_to_num(trajectory.resample_at([first_frame_boot_s + video_s]).angles_rad[0])
        tilted_from_ground = camera.compute_pixel_from_ground(0, 0, 1000, (roll_rad, pitch_rad, 0))
        level_from_tilted = level_from_ground @ np.linalg.inv(tilted_from_ground)
        writer.write(
            cv2.warpPerspective(video.retrieve_frame(), level_from_tilted, video.size_px, borderMode=cv2.BORDER_REFLECT)
        )
    writer.release()
    return output_path


def format_srt(cue_texts, period_s=1.0):
    def format_timecode(cue_index):
        return f"{datetime(2000, 1, 1) + timedelta(seconds=cue_index * period_s):%H:%M:%S,%f}"[:-3]

    return "".join(
        f"{index + 1}\n{format_timecode(index)} --> {format_timecode(index + 1)}\n{text}\n\n"
        for index, text in enumerate(cue_texts)
    )


def format_flight_subtitles(log_path, first_frame_boot_s, duration_s, dialect, rate_hz, tilt_deg=0):
    flight_states = sample_flight_states(log_path, first_frame_boot_s + np.arange(0, duration_s, 1 / rate_hz), tilt_deg)
    return format_srt([SUBTITLE_DIALECTS[dialect].format(**state) for state in flight_states], 1 / rate_hz)


def _to_degrees_minutes_seconds(coordinate_deg):
    magnitude_deg = abs(coordinate_deg)
    return int(magnitude_deg), int(magnitude_deg % 1 * 60), magnitude_deg * 3600 % 60


def write_geotagged_jpeg(path, frame, capture_time, lat_deg, lon_deg, xmp=None, altitude_m=HOME_ALTITUDE_M):
    """Write a JPEG with EXIF time and position. `xmp` maps DJI's tag names to numbers."""
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{capture_time:%Y:%m:%d %H:%M:%S}"
    exif.get_ifd(ExifTags.IFD.GPSInfo).update(
        {
            ExifTags.GPS.GPSLatitudeRef: "S" if lat_deg < 0 else "N",
            ExifTags.GPS.GPSLatitude: _to_degrees_minutes_seconds(lat_deg),
            ExifTags.GPS.GPSLongitudeRef: "W" if lon_deg < 0 else "E",
            ExifTags.GPS.GPSLongitude: _to_degrees_minutes_seconds(lon_deg),
            ExifTags.GPS.GPSAltitude: altitude_m,
        }
    )
    attributes = " ".join(f'drone-dji:{name}="{value:+.2f}"' for name, value in (xmp or {}).items())
    image = Image.fromarray(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB))
    image.save(path, quality=95, exif=exif, xmp=f"<rdf:Description {attributes}/>".encode())


def write_photo_sequence(video_path, log_path, first_frame_boot_s, directory, every_s=1, tagged=True, tilt_deg=0):
    """Write one frame per `every_s` as a geotagged JPEG. With `tagged`, add the gimbal angles and height as XMP."""
    directory.mkdir()
    video = Video(video_path)
    flight_states = sample_flight_states(
        log_path, first_frame_boot_s + np.arange(0, video.header_duration_s, every_s), tilt_deg
    )
    for frame_index, _ in enumerate(video.iter_frame_times_s()):
        photo_index, remainder = divmod(frame_index, VIDEO_FPS * every_s)
        if remainder or photo_index >= len(flight_states):
            continue
        state = flight_states[photo_index]
        xmp = {f"Gimbal{axis.title()}Degree": state[axis] for axis in ("roll", "pitch", "yaw")}
        xmp["RelativeAltitude"] = state["up"]
        write_geotagged_jpeg(
            directory / f"DJI_{photo_index}.JPG",
            video.retrieve_frame(),
            CAMERA_START_TIME + timedelta(seconds=photo_index * every_s),
            state["lat"],
            state["lon"],
            xmp=xmp if tagged else None,
            altitude_m=state["altitude"],
        )
    return directory


def _encode_ulog_message(type_code, payload):
    return struct.pack("<HB", len(payload), ord(type_code)) + payload


def encode_ulog(topics):
    """Encode `topics`, which maps a name to its columns. The first is `timestamp`. A 2-D column is an array field."""
    definitions = b""
    data = b""
    for message_id, (topic_name, columns) in enumerate(topics.items()):
        dtype_fields = []
        declarations = ""
        for name, values in columns.items():
            ulog_type, numpy_type = ("uint64_t", "<u8") if name == "timestamp" else ("double", "<f8")
            shape = np.shape(values)[1:]
            dtype_fields.append((name, numpy_type, shape))
            declarations += f"{ulog_type}[{shape[0]}] {name};" if shape else f"{ulog_type} {name};"
        table = np.zeros(len(columns["timestamp"]), dtype_fields)
        for name, values in columns.items():
            table[name] = values
        definitions += _encode_ulog_message("F", f"{topic_name}:{declarations}".encode())
        data += _encode_ulog_message("A", struct.pack("<BH", 0, message_id) + topic_name.encode())
        data += b"".join(_encode_ulog_message("D", struct.pack("<H", message_id) + row.tobytes()) for row in table)
    return b"ULog\x01\x12\x35\x01" + bytes(8) + definitions + data


def build_px4_topics(log_path):
    """Return the topics that PX4 would log for the flight in `log_path`, armed and in mission mode."""
    full_trajectory = open_log(log_path).build_trajectory(height_from="home")
    trajectory = full_trajectory.resample_at(full_trajectory.boot_s[full_trajectory.has_pose][::5])
    times_us = trajectory.boot_s * 1e6
    velocity = dict(zip(("vx", "vy", "vz"), trajectory.velocity_m_s.T, strict=True))
    quaternions_wxyz = np.roll(Rotation.from_euler("xyz", trajectory.angles_rad).as_quat(), 1, axis=1)
    home_down_m = 2
    local_position = {"z": home_down_m - trajectory.height_m, **velocity, "xy_valid": 1, "v_xy_valid": 1}
    return {
        "vehicle_global_position": {"timestamp": times_us, "lat": trajectory.lat_deg, "lon": trajectory.lon_deg},
        "vehicle_local_position": {"timestamp": times_us, **local_position},
        "home_position": {"timestamp": times_us[:1], "z": home_down_m},
        "vehicle_attitude": {"timestamp": times_us, "q": quaternions_wxyz},
        "vehicle_status": {"timestamp": times_us[:1], "nav_state": 3, "arming_state": 2, "failsafe": 0},
    }
