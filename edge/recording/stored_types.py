"""The names under which flight records store each type and its fields.

These strings are the file format: never change one. Python names may change freely, because field names are matched
with the dataclass's fields by position. A new field goes last, with a default for records that lack it.
"""

from edge.core import events
from edge.core.perception_spec import PerceptionSpec
from edge.recording.schema import ControlStep, RecordHeader
from firmware_bridge import events as telemetry
from models.spray.spot_settings import SpotSettings

# Stored kind: (Python type, stored field names).
STORED_TYPES: dict[str, tuple[type, str]] = {
    "Opening": (RecordHeader, "rig sight provenance dry_run job"),
    "Sight": (
        PerceptionSpec,
        "profile stride views grading size_px hurried_views spot cell_size_m detects_hazards max_grade_delay_frames",
    ),
    "Spot": (SpotSettings, "min_size_m lead_m trail_m"),
    "Step": (ControlStep, "now_s events decision sent boot_s system_id took_s"),
    "Decision": (events.Decision, "open reason send look wake_at_s sections pump_pwm resend laid"),
    "Look": (events.InferenceRequest, "frame classify grade pixel_from_ground corridor lens gains scan"),
    "Corridor": (events.Corridor, "start_m direction visible_m half_width_m"),
    "Strip": (events.SwathSegment, "nozzle state start_s end_s start_m end_m width_m litres confirmed"),
    "Mark": (events.CoverageCheckpoint, "at_s commanded_l measured_l level_l heading uncommanded"),
    "Alarm": (events.Alarm, "at_s reason source position_m"),
    "Attitude": (telemetry.Attitude, "at_s angles_rad rates_rad_s"),
    "Position": (telemetry.Position, "at_s lat_deg lon_deg above_home_m velocity_m_s"),
    "Range": (telemetry.RangefinderReading, "at_s slant_m"),
    "Heartbeat": (telemetry.Heartbeat, "at_s armed mode failsafe"),
    "Radio": (telemetry.RcChannels, "at_s pwm"),
    "Health": (telemetry.HealthReport, "at_s check ok"),
    "MissionItem": (telemetry.MissionItemKind, "seq is_waypoint"),
    "MissionCurrent": (telemetry.MissionCurrent, "at_s seq total"),
    "Output": (telemetry.ValveFeedback, "at_s open"),
    "Behind": (telemetry.SectionOutputs, "at_s sections_open pump_pwm"),
    "Meter": (telemetry.FlowMeterReading, "at_s litres"),
    "Wind": (telemetry.WindEstimate, "at_s velocity_m_s"),
    "Accuracy": (telemetry.GpsAccuracy, "at_s sigma_m"),
    "WallTime": (telemetry.WallTime, "at_s unix_s"),
    "Rebooted": (telemetry.Rebooted, ""),
    "Preflight": (events.PreflightStatus, "passed why"),
    "Frame": (events.Frame, "index exposed_s view_rad"),
    "Cells": (events.CropGrid, "exposed_s corner_m pitch_m spray known views"),
    "Verdict": (events.FrameClassification, "exposed_s spray similarity"),
    "Grade": (events.Grade, "exposed_s centre_m side_m label confidence"),
    "Hazard": (events.Hazard, "exposed_s track_id status position_m radius_m velocity_m_s evidence jpeg"),
    "Covered": (events.CoverageTile, "row column packed"),
    "Resumed": (events.CoverageLoaded, "tiles"),
    "Filled": (events.TankRefilled, "level_l"),
    "OperatorStop": (events.OperatorStop, "latched"),
    "OperatorAction": (events.OperatorAction, "description"),
    "StatedWind": (events.StatedWind, "velocity_m_s expires_s"),
}
