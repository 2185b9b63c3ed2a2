"""Builds a starter rig: the installer's example for a board, with the selected camera's settings."""

import re
from importlib.resources import files
from typing import Any

from edge.common.errors import InputError
from firmware_bridge.valve import MAX_NOZZLES
from ground.rig_setup.yaml_editor import update_yaml

# Fields of view are the makers' for their own lens, and a guess for the last two.
CAMERAS: dict[str, tuple[str, dict[str, Any]]] = {
    "module-2": ("Camera Module 2 (IMX219)", {"hfov_deg": 62.2, "size_px": [960, 720]}),
    "module-3": ("Camera Module 3", {}),
    "module-3-wide": ("Camera Module 3 Wide", {"hfov_deg": 102}),
    "usb": ("a USB camera", {"backend": "v4l2", "source": "/dev/video0", "hfov_deg": 70, "size_px": [640, 360]}),
    "rtsp": (
        "a network camera; put in its address, and measure its latency",
        {"backend": "rtsp", "source": "rtsp://CAMERA/STREAM", "hfov_deg": 80, "size_px": [960, 540], "latency_s": 0.1},
    ),
}
# Each example is written for the first of its cameras.
BOARDS = {
    "raspberry-pi": ("module-3", "module-3-wide", "module-2", "usb", "rtsp"),
    "jetson": ("module-2", "usb", "rtsp"),
}
NO_CAMERA = "none"
BOOM_NOZZLE_SERVOS = range(11, 17)
NOZZLE_TEMPLATE = """\
  - {output}
    offset_m: measure
    swath_m: measure
    open_delay_s: measure
    close_delay_s: measure
"""
BOOM_TEMPLATE = """\
master:                     # the valve in front of all the nozzles; it closes if the computer fails
  servo: 9

pump:                       # remove it if the pressure is constant
  servo: 10
  off_pwm: 1000
  delay_s: 0.2

# From left to right. offset_m is such as [0, -0.75, 0.3], and swath_m is the spacing of the nozzles.
# `sprayline calibrate nozzle` measures the delays, and adds the flow_l_min that the pump needs.
nozzles:
{nozzles}"""


def _read_template(name: str) -> str:
    return (files("edge") / "deploy" / f"{name}.yaml").read_text("utf-8")


def _align_comments(text: str) -> str:
    return re.sub(r"(?m)^(  \w+: .{1,14}?) +#", lambda match: f"{match[1]:27} #", text)


def _remove_section(text: str, heading: str) -> str:
    """Remove the paragraph that starts with `heading`."""
    return re.sub(rf"(?m)^{heading}:.*\n(.+\n)*\n?", "", text)


def _build_boom_sections(nozzle_count: int) -> str:
    """The autopilot's first eight outputs are left for motors, so nozzles beyond the other eight use relays."""
    outputs = [f"servo: {servo}" for servo in BOOM_NOZZLE_SERVOS]
    outputs += [f"driver: relay\n    relay: {relay}" for relay in range(1, MAX_NOZZLES - len(outputs) + 1)]
    return BOOM_TEMPLATE.format(nozzles="".join(NOZZLE_TEMPLATE.format(output=each) for each in outputs[:nozzle_count]))


def build_starter_rig(board: str, camera: str | None, nozzle_count: int = 1) -> str:
    """Return the rig's YAML text. Without `camera`, the board's default camera is used."""
    if board not in BOARDS:
        raise InputError(f"--board is {board}. Pass {' or '.join(BOARDS)}.")
    default_camera = BOARDS[board][0]
    camera = camera or default_camera
    if camera not in (*BOARDS[board], NO_CAMERA):
        raise InputError(f"--camera is {camera}. On {board}, pass one of {', '.join(BOARDS[board])}, or {NO_CAMERA}.")
    if not 1 <= nozzle_count <= MAX_NOZZLES:
        raise InputError(f"--nozzles is {nozzle_count}. Pass 1 to {MAX_NOZZLES}.")
    text = _read_template(board)
    if camera == NO_CAMERA:
        text = _remove_section(text, "camera")
    elif camera != default_camera:
        title, settings = CAMERAS[camera]
        changes: dict[tuple[Any, ...], Any] = {("camera", name): value for name, value in settings.items()}
        text = text.replace(CAMERAS[default_camera][0], title)
        text = _align_comments(update_yaml(text, changes))
    options = _read_template("options")
    if nozzle_count > 1:
        text = _remove_section(text, "nozzles").replace("\nspray:", f"\n{_build_boom_sections(nozzle_count)}\nspray:")
        options = _remove_section(_remove_section(options, "# master"), "# pump")
    return text + options
