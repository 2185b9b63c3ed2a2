"""Replay of a job that sprays everywhere, from a flight log alone. It needs no video and no model."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory
from edge.config.job import Job
from edge.config.rig import Rig
from edge.config.rig_file import load_rig
from edge.core.events import CoverageLoaded, Decision, Event, TankRefilled
from edge.core.perception_spec import NO_PERCEPTION
from edge.core.step import ALL_CLOSED, Core
from edge.core.step_scheduler import StepScheduler
from edge.core.wind import build_stated_wind
from edge.job.directory import JobDirectory
from edge.job.validation import check_distance_to_field, validate_blanket_job, validate_rig_for_job
from firmware_bridge.events import HealthReport
from ground.footage.loader import open_longest_segment
from ground.reports.flight_page import write_report
from ground.reports.flight_statistics import FlightStatistics, describe_impact_assumption
from ground.reports.flight_warnings import NO_CAMERA_WARNING
from ground.reports.summary_schema import VideoReplaySummary
from sim.replay.command_log import CommandLog
from sim.replay.playback import RUNTIME_HEALTH_CHECKS, build_output_feedback, remove_flow_meter
from sim.replay.resampled_source import open_log_source
from sim.replay.telemetry_source import TelemetrySource
from sim.replay.video_replay import COMMAND_LOG_FILE_NAME, DEFAULT_ENABLE_CHANNEL, OUTPUT_FILE_NAMES, ProgressCallback

FEEDBACK_INTERVAL_S = 0.03


@dataclass(frozen=True)
class BlanketReplayOptions:
    log_path: Path
    rig_path: Path
    job_directory: Path
    output_directory: Path
    overwrite: bool = False
    height_m: float | None = None
    wind: tuple[float, float] | None = None  # speed in m/s, and the direction that it blows from in degrees


def replay_blanket_job(
    options: BlanketReplayOptions, report_progress: ProgressCallback = lambda completed, total: None
) -> VideoReplaySummary:
    """Write the commands, summary and report, and return the summary. Progress is in seconds of the log."""
    job = JobDirectory(options.job_directory).job
    validate_blanket_job(job)
    rig = load_rig(options.rig_path)
    validate_rig_for_job(rig, job, ())
    segment, rig = open_longest_segment(options.log_path, rig, options.height_m)
    distance_error = check_distance_to_field(job, *segment.position.values[len(segment.position) // 2].tolist())
    if distance_error:
        raise InputError(distance_error)
    start_boot_s, end_boot_s = segment.span_s
    telemetry = open_log_source(segment, rig, start_boot_s)
    if options.wind:
        telemetry.set_stated_wind(build_stated_wind(*options.wind, expires_s=math.inf))
    limits = rig.spray.model_copy(update={"enable_channel": rig.spray.enable_channel or DEFAULT_ENABLE_CHANNEL})
    rig = remove_flow_meter(rig).model_copy(update={"spray": limits})
    first_arrival_s = telemetry.next_arrival_s
    duration_s = math.ceil(end_boot_s - start_boot_s)

    with staged_output_directory(options.output_directory, OUTPUT_FILE_NAMES, options.overwrite) as staging_directory:
        with (staging_directory / COMMAND_LOG_FILE_NAME).open("wb") as command_file:
            command_log = CommandLog(command_file, rig.valve)

            def send_decision(now_s: float, decision: Decision) -> None:
                command_log.write_decision(now_s, max(telemetry.to_log_time_s(now_s), 0), telemetry.system_id, decision)
                report_progress(min(int(now_s - first_arrival_s), duration_s - 1), duration_s)

            statistics = _play_telemetry(rig, job, telemetry, send_decision)
        summary: VideoReplaySummary = {
            "title": options.log_path.name,
            "what": "A replay: these commands were not sent to an aircraft.",
            "log": options.log_path.name,
            "first_frame_boot_s": start_boot_s,
            "sync_confidence": None,
            "video_gaps": 0,
            "log_gaps": None,
            "profile": NO_PERCEPTION.profile,
            "model": None,
            "grader": None,
            **statistics.compute_metrics(),
            "online_test": None,
            "warnings": [NO_CAMERA_WARNING],
            "assumptions": [
                *segment.assumptions.values(),
                *telemetry.assumptions,
                "The valve executed every command, and any tank was full at the start.",
                describe_impact_assumption(rig),
                telemetry.describe_wind(statistics.start_s),
            ],
            "rig": rig.to_record_dict(),
        }
        if not summary["openings"]:
            summary["warnings"].append(
                f"The valve never opened. The main reason: {next(iter(summary['seconds_by_reason']))}."
            )
        write_report(staging_directory, summary, statistics)
    return summary


def _play_telemetry(
    rig: Rig, job: Job, telemetry: TelemetrySource, send_decision: Callable[[float, Decision], None]
) -> FlightStatistics:
    core = Core(rig, NO_PERCEPTION, job=job)
    core.preload_events([CoverageLoaded(0), TankRefilled(math.inf)])
    scheduler = StepScheduler()
    statistics = FlightStatistics(rig, job)
    valve = rig.valve
    decision = ALL_CLOSED
    now_s = statistics.start_s = telemetry.next_arrival_s
    feedback_s = -math.inf
    while telemetry.next_arrival_s < math.inf:
        now_s = max(min(telemetry.next_arrival_s, decision.wake_at_s), now_s)
        events: list[Event] = []
        while telemetry.next_arrival_s <= now_s:
            events += telemetry.receive_events()
        if now_s - feedback_s >= FEEDBACK_INTERVAL_S:
            feedback_s = now_s
            events += build_output_feedback(valve, decision, now_s)
            events += [HealthReport(now_s, check, True) for check in RUNTIME_HEALTH_CHECKS]
        step_events = scheduler.collect_events(now_s, decision, events)
        if step_events is None:
            continue
        decision = core.step(now_s, step_events)
        statistics.record_step(now_s, step_events, decision, core)
        if decision.send:
            send_decision(now_s, decision)
    send_decision(now_s, ALL_CLOSED)
    statistics.coverage_events.extend(core.flush_coverage())
    statistics.set_end_time(now_s)
    return statistics
