"""The subprocess that executes one run. It reads the pickled run from stdin, and writes any error to stderr."""

import pickle
import signal
import sys
from pathlib import Path

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from calibration.geometry.position import to_xy
from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory
from edge.config.rig_file import load_rig
from edge.core.events import SwathSegment
from edge.core.reasons import Reason
from edge.perception.pipeline import load_perception
from edge.recording.reader import FlightRecord
from firmware_bridge.errors import LinkError
from ground.reports.flight_page import write_report
from ground.reports.flight_statistics import FlightStatistics
from ground.reports.record_analysis import RecordAnalysis
from ground.reports.summary_schema import RecordSummary, VideoReplaySummary
from models.errors import ModelError
from models.extras import get_install_hint
from sim.replay.batch.runs import SPRAYED_GEOMETRY_NAME, ReplayRun, compute_fingerprint
from sim.replay.counterfactual import CounterfactualRecord
from sim.replay.video_replay import OUTPUT_FILE_NAMES, ReplayOptions, VideoReplay


def execute_run(run: ReplayRun) -> None:
    _validate_fingerprint(run)
    # The sprayed geometry is published last, so a directory that contains it is complete.
    names = (*OUTPUT_FILE_NAMES, SPRAYED_GEOMETRY_NAME)
    with staged_output_directory(run.directory, names, overwrite=True, command_name="season") as staging_directory:
        summary, statistics = _replay_record(run) if run.flight.is_record else _replay_video(run, staging_directory)
        write_report(staging_directory, summary, statistics)
        (staging_directory / SPRAYED_GEOMETRY_NAME).write_bytes(_build_sprayed_geometry(statistics).wkb)
        _validate_fingerprint(run)


def _validate_fingerprint(run: ReplayRun) -> None:
    if not run.directory.name.endswith(compute_fingerprint(run.flight, run.setup)):
        raise InputError(
            "The flight's files have changed since the season started, or its worker has other files or another "
            "version of Sprayline. Make them identical, and run the season again."
        )


def _replay_video(run: ReplayRun, staging_directory: Path) -> tuple[VideoReplaySummary, FlightStatistics]:
    flight = run.flight
    assert run.setup.model_path
    options = ReplayOptions(
        flight.footage_paths[0],
        run.setup.model_path,
        run.directory,
        flight.log_path,
        flight.notes.first_frame_boot_s,
        run.setup.rig_path,
        run.setup.grader_path,
        truth=str(flight.truth_path) if flight.truth_path else None,
        later_part_paths=flight.footage_paths[1:],
        height_m=flight.notes.height_m,
        fixed_camera=flight.notes.fixed_camera,
    )
    replay = VideoReplay(options)
    replay.play_video(staging_directory, lambda completed, total: None)
    return replay.build_summary(), replay.playback.statistics


def _replay_record(run: ReplayRun) -> tuple[RecordSummary, FlightStatistics]:
    record_path = run.flight.footage_paths[0]
    setup = run.setup
    if setup.is_empty:
        analysis = RecordAnalysis(FlightRecord(record_path))
        analysis.process_record()
    else:
        perception = load_perception(setup.model_path, setup.grader_path, "litert") if setup.model_path else None
        rig = load_rig(setup.rig_path) if setup.rig_path else None
        record = CounterfactualRecord(record_path, rig, has_model=perception is not None)
        analysis = RecordAnalysis(record, replay_decisions=True, perception=perception)
        analysis.process_record(record.apply_decision)
    return analysis.build_summary(), analysis.statistics


def _build_sprayed_geometry(statistics: FlightStatistics) -> BaseGeometry:
    """Return the sprayed ground in longitude and latitude, so that flights with different origins can be compared."""
    segments = [
        event for event in statistics.coverage_events if isinstance(event, SwathSegment) and event.state == Reason.CROP
    ]
    origin = statistics.origin
    if not (segments and origin):
        return shapely.MultiPolygon()
    endpoints_east_north_m = np.array([(to_xy(segment.start_m), to_xy(segment.end_m)) for segment in segments])
    half_widths_m = np.array([segment.width_m for segment in segments]) / 2
    swaths = shapely.buffer(shapely.linestrings(endpoints_east_north_m), half_widths_m, cap_style="flat")
    metres_per_degree = to_xy(origin.to_position(origin.lat_deg + 1, origin.lon_deg + 1))
    geometry = shapely.transform(
        shapely.union_all(swaths), lambda points_m: points_m / metres_per_degree + (origin.lon_deg, origin.lat_deg)
    )
    return shapely.make_valid(geometry)


def main() -> None:
    # Exit by an exception, so that the staging directory is removed.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("The replay was terminated."))
    try:
        execute_run(pickle.load(sys.stdin.buffer))  # trusted: written by the parent process
    except (InputError, LinkError, ModelError) as error:
        sys.exit(str(error))
    except ModuleNotFoundError as error:
        sys.exit(get_install_hint(error.name) or str(error))


if __name__ == "__main__":
    main()
