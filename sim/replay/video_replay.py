"""Replay of a video and its log. The outputs are the commands that would have been sent, a summary and a report."""

import ctypes
import math
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

import numpy as np

from edge.common.errors import InputError
from edge.common.latency_histogram import LatencyHistogram
from edge.common.output_files import staged_output_directory
from edge.common.video import open_video
from edge.config.placeholders import find_unmeasured_settings
from edge.config.rig import CameraSettings, Nozzle, Rig
from edge.config.rig_file import load_rig
from edge.core.events import Decision, FrameClassification
from edge.core.interlocks import INTERLOCKS
from edge.core.wind import build_stated_wind
from edge.job.directory import JobDirectory
from edge.job.validation import check_distance_to_field, validate_rig_for_job
from edge.perception.pipeline import Perception, load_perception
from firmware_bridge.errors import LinkError
from ground.footage.loader import Footage, FootageSources, has_log, open_footage
from ground.reports.flight_page import REPORT_FILE_NAME, SUMMARY_FILE_NAME, write_report
from ground.reports.flight_statistics import describe_impact_assumption
from ground.reports.flight_warnings import HAZARD_STOP_OFF_ASSUMPTION, collect_perception_warnings
from ground.reports.summary_schema import VideoReplaySummary
from models.spray.frame_classifier import LAND_HEIGHT_M, FrameClassifier
from sim.replay.command_log import CommandLog
from sim.replay.ground_truth import OnlineTest, load_online_test
from sim.replay.overlay import AnnotatedVideoWriter
from sim.replay.playback import DELIVERY_LATENCY_S, PERCEPTION_LATENCY_S, Playback, remove_flow_meter
from sim.replay.resampled_source import open_log_source
from sim.replay.steady_source import SteadyFlightSource
from sim.replay.telemetry_source import TelemetrySource

COMMAND_LOG_FILE_NAME = "commands.tlog"
ANNOTATED_VIDEO_FILE_NAME = "annotated.mp4"
OUTPUT_FILE_NAMES = COMMAND_LOG_FILE_NAME, SUMMARY_FILE_NAME, REPORT_FILE_NAME, ANNOTATED_VIDEO_FILE_NAME
PAPER_RIG = Rig(
    camera=CameraSettings(hfov_deg=86), nozzles=(Nozzle(servo=11, swath_m=1, open_delay_s=0, close_delay_s=0),)
)
DEFAULT_ENABLE_CHANNEL = 8  # for a rig without one; the telemetry source then reports every channel as on
MIN_HEIGHT_M = 0.5
MAX_HEIGHT_M = 500
MAX_BOOT_TIME_S = 1e7

ProgressCallback = Callable[[int, int], None]  # receives the completed and the total frame count


@dataclass(frozen=True)
class ReplayOptions:
    """The options of `sprayline replay` for a video."""

    video_path: Path
    model_path: Path
    output_directory: Path
    log_path: Path | None = None
    first_frame_boot_s: float | None = None
    rig_path: Path | None = None
    grader_path: Path | None = None
    backend: str = "litert"
    truth: str | None = None
    annotate: bool = False
    overwrite: bool = False
    job_directory: Path | None = None
    later_part_paths: tuple[Path, ...] = ()
    height_m: float | None = None
    fixed_camera: bool = False
    thread_count: int = 1
    wind: tuple[float, float] | None = None  # speed in m/s, and the direction that it blows from in degrees

    @property
    def sources(self) -> FootageSources:
        video_paths = self.video_path, *self.later_part_paths
        return FootageSources(video_paths, self.log_path, self.first_frame_boot_s, self.height_m, self.fixed_camera)


def replay_video(
    options: ReplayOptions, report_progress: ProgressCallback = lambda completed, total: None
) -> tuple[VideoReplaySummary, LatencyHistogram]:
    """Write the output files, and return the summary and the processing latencies."""
    with staged_output_directory(options.output_directory, OUTPUT_FILE_NAMES, options.overwrite) as staging_directory:
        video_replay = VideoReplay(options)
        _release_free_heap()
        video_replay.play_video(staging_directory, report_progress)
        _release_free_heap()
        summary = video_replay.build_summary()
        write_report(staging_directory, summary, video_replay.playback.statistics)
    return summary, video_replay.playback.statistics.latencies


def _release_free_heap() -> None:
    """glibc retains freed arrays, such as a long log's, so they would add to the next phase's resident memory."""
    if malloc_trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        malloc_trim(0)


class VideoReplay:
    """Loads and validates the inputs on construction."""

    playback: Playback  # set when the video is played

    def __init__(self, options: ReplayOptions) -> None:
        self._options = options
        stated_wind = build_stated_wind(*options.wind, expires_s=math.inf) if options.wind else None
        self._perception = load_perception(
            options.model_path, options.grader_path, options.backend, options.thread_count
        )
        rig = load_rig(options.rig_path) if options.rig_path else PAPER_RIG
        _validate_options(options, self._perception)
        self._job = JobDirectory(options.job_directory).job if options.job_directory else None
        if self._job:
            validate_rig_for_job(rig, self._job, self._perception.grade_labels)

        footage = _open_logged_footage(options, rig, self._perception)
        self._footage = footage.release_telemetry() if footage else None
        self._telemetry: TelemetrySource
        if footage:
            rig = footage.rig
            self.video = footage.video
            self._first_frame_boot_s = footage.first_frame_boot_s
            self._telemetry = open_log_source(footage.segment, rig, self._first_frame_boot_s)
        else:
            model = self._perception.model
            assert isinstance(model, FrameClassifier)
            self.video = open_video(*options.sources.videos)
            self._first_frame_boot_s = options.first_frame_boot_s or 0.0
            self._telemetry = SteadyFlightSource(rig, LAND_HEIGHT_M[model.land], self._first_frame_boot_s)
        if stated_wind:
            self._telemetry.set_stated_wind(stated_wind)

        enable_channel = rig.spray.enable_channel or DEFAULT_ENABLE_CHANNEL
        hazard_stop = rig.spray.hazard_stop and footage is not None  # without a log, nothing has a size or a position
        limits = rig.spray.model_copy(update={"enable_channel": enable_channel, "hazard_stop": hazard_stop})
        self._rig = remove_flow_meter(rig).model_copy(update={"spray": limits})
        self._online_test = load_online_test(options.truth, self._first_frame_boot_s) if options.truth else None

    def play_video(self, output_directory: Path, report_progress: ProgressCallback) -> None:
        """Play every frame, writing the command log and, if requested, the annotated video."""
        telemetry = self._telemetry
        with ExitStack() as stack:
            command_log = CommandLog(
                stack.enter_context((output_directory / COMMAND_LOG_FILE_NAME).open("wb")), self._rig.valve
            )

            def send_decision(now_s: float, decision: Decision) -> None:
                command_log.write_decision(now_s, max(telemetry.to_log_time_s(now_s), 0), telemetry.system_id, decision)

            annotated_video = None
            if self._options.annotate:
                path = output_directory / ANNOTATED_VIDEO_FILE_NAME
                annotated_video = AnnotatedVideoWriter(path, self.video.fps, self._perception)
                stack.enter_context(closing(annotated_video))
            self.playback = Playback(self._rig, self._perception, self.video, telemetry, send_decision, self._job)
            self._play_frames(annotated_video, report_progress)
        self._validate_distance_to_field()

    def build_summary(self) -> VideoReplaySummary:
        footage = self._footage
        provenance = self._perception.provenance
        metrics = self.playback.statistics.compute_metrics()
        if footage is None:
            metrics["origin"] = None  # the synthetic flight's position is arbitrary
        return {
            "title": self._options.video_path.name,
            "what": "A replay: these commands were not sent to an aircraft.",
            "log": footage.log.path.name if footage else None,
            "first_frame_boot_s": self._first_frame_boot_s,
            "sync_confidence": footage.sync.confidence if footage and footage.sync else None,
            "video_gaps": self.video.gap_count,
            "log_gaps": len(footage.compute_log_gaps_s()) if footage else None,
            "profile": provenance["profile"],
            "model": provenance["model"],
            "grader": provenance["grader"],
            **metrics,
            "online_test": self._online_test.confusion_matrix.to_dict() if self._online_test else None,
            "warnings": [
                *collect_perception_warnings(metrics),
                *self._collect_warnings(metrics["openings"], metrics["seconds_by_reason"]),
            ],
            "assumptions": self._collect_assumptions(),
            "rig": self._rig.to_record_dict(),
        }

    def _play_frames(self, annotated_video: AnnotatedVideoWriter | None, report_progress: ProgressCallback) -> None:
        video = self.video
        playback = self.playback
        online_test = self._online_test
        decode_started_s = perf_counter()
        for index, video_s in enumerate(video.iter_frame_times_s()):
            playback.statistics.latencies.record_elapsed("decode", decode_started_s)
            view_rad = self._footage.interpolate_view_rad(video_s) if self._footage else None
            decision = playback.play_frame(index, self._first_frame_boot_s + video_s, view_rad)
            if online_test:
                self._score_decision(online_test, video_s, decision)
            if annotated_video:
                accuracy = online_test.confusion_matrix.accuracy if online_test else None
                annotated_video.write_frame(
                    video.retrieve_frame(), video_s, decision, accuracy, playback.classify_duration_s
                )
            report_progress(index + 1, video.header_frame_count)
            decode_started_s = perf_counter()
        playback.finish_playback()

    def _score_decision(self, online_test: OnlineTest, video_s: float, decision: Decision) -> None:
        """The paper profile is scored on each classification. The field profile is scored on the valve state at each
        frame, against the ground that the nozzle reaches after the valve's mean delay."""
        if isinstance(self._perception.model, FrameClassifier):
            result = self._perception.latest_result
            if (
                decision.inference_request
                and decision.inference_request.classify
                and isinstance(result, FrameClassification)
                and result.spray is not None
            ):
                online_test.add_prediction(video_s, result.spray)
        elif decision.reason not in INTERLOCKS:
            nozzle = self._rig.nozzle
            mean_delay_s = (nozzle.open_delay_s + nozzle.close_delay_s) / 2
            online_test.add_prediction(video_s + DELIVERY_LATENCY_S + mean_delay_s, decision.open)

    def _validate_distance_to_field(self) -> None:
        if self._job is None:
            return
        track_m = self.playback.statistics.extract_track_m()
        if len(track_m) == 0:
            return
        nearest_m = track_m[np.hypot(*track_m.T).argmin()].tolist()
        error_message = check_distance_to_field(self._job, *self._job.origin.to_lat_lon_deg(complex(*nearest_m)))
        if error_message:
            raise InputError(error_message)

    def _collect_assumptions(self) -> list[str]:
        assumptions = [
            *(self._footage.assumptions if self._footage else []),
            *self._telemetry.assumptions,
            "The valve executed every command.",
            describe_impact_assumption(self._rig),
            f"Frames arrived {DELIVERY_LATENCY_S * 1e3:g} ms after exposure "
            f"and took {PERCEPTION_LATENCY_S * 1e3:g} ms to classify.",
            self._telemetry.describe_wind(self.playback.statistics.start_s),
            *_describe_rig_assumptions(self._rig),
        ]
        if not self._options.rig_path:
            assumptions.append("There is no rig: the camera was the paper's, and the valve on servo 11 had no delay.")
        return assumptions

    def _collect_warnings(self, opening_count: int, seconds_by_reason: Mapping[str, float]) -> list[str]:
        video = self.video
        warnings = []
        if video.is_truncated:
            warnings.append(
                f"The video is truncated: {video.frames_read} of {video.header_frame_count} frames were replayed."
            )
        if video.gap_count:
            warnings.append(
                f"Gaps in the video: {video.gap_count}, {video.missing_s:.1f} s in all, with the valve closed."
            )
        if self._footage:
            warnings += self._footage.collect_warnings()
        if opening_count == 0:
            main_reason = next(iter(seconds_by_reason))  # sorted by decreasing duration
            warnings.append(f"The valve never opened. The main reason: {main_reason}.")
        return warnings


def _describe_rig_assumptions(rig: Rig) -> list[str]:
    assumptions = []
    unmeasured_settings = find_unmeasured_settings(rig)
    if unmeasured_settings:
        assumptions.append(f"The starter rig's nominal values were correct for {', '.join(unmeasured_settings)}.")
    if rig.droplets and rig.downwash_m_s is None:
        assumptions.append("The rig has neither droplets.downwash_m_s nor airframe, so there was no downwash.")
    if not rig.spray.hazard_stop:
        assumptions.append(HAZARD_STOP_OFF_ASSUMPTION)
    if rig.tank:
        assumptions.append("The tank was full at the start.")
    return assumptions


def _open_logged_footage(options: ReplayOptions, rig: Rig, perception: Perception) -> Footage | None:
    """Return the footage with its log, or None for a replay without a log.

    A paper model needs no log. It uses a video's subtitle file only if a rig is passed and the file is a valid log.
    """
    if options.log_path or options.sources.is_photo_sequence or not isinstance(perception.model, FrameClassifier):
        return open_footage(options.sources, rig)
    with suppress(LinkError):
        if options.rig_path and has_log(options.sources):
            return open_footage(options.sources, rig)
    return None


def _validate_options(options: ReplayOptions, perception: Perception) -> None:
    if not isinstance(perception.model, FrameClassifier):
        if not has_log(options.sources):
            raise InputError("A field model needs the flight's log to project frames onto the ground. Pass --log.")
        if not options.rig_path:
            raise InputError("A field model needs the camera and nozzle geometry. Pass the rig file with --config.")
    if options.height_m is not None and not MIN_HEIGHT_M <= options.height_m <= MAX_HEIGHT_M:
        raise InputError(
            f"--height is {options.height_m}. Pass metres above the ground, from {MIN_HEIGHT_M} to {MAX_HEIGHT_M}."
        )
    if options.first_frame_boot_s is not None and not 0 <= options.first_frame_boot_s < MAX_BOOT_TIME_S:
        raise InputError(f"--first-frame-at is {options.first_frame_boot_s}. Pass seconds since the autopilot booted.")
