"""The JSON output of `sprayline calibrate`."""

from typing import Any

from typing_extensions import TypedDict


class CalibrationMetrics(TypedDict, total=False):
    """The JSON keys of `calibrate camera` with a chessboard (the first three), and of `calibrate mount`."""

    views: int
    corners: tuple[int, int]
    rms_px: float
    confidence: float
    first_frame_boot_s: float
    offset_s: float


class CalibrationSummary(CalibrationMetrics):
    """The output of `--json`."""

    settings: dict[str, Any]  # by key path, such as "nozzles[0].flow_l_min"
    warnings: list[str]
    picture: str | None  # the diagnostic image's path; None with --dry-run
