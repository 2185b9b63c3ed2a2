"""Loads the job and the models: those of the command line, unless the operator has selected others in the console."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from edge.common.errors import InputError
from edge.config.job import Job
from edge.config.rig import Rig
from edge.core.perception_spec import NO_PERCEPTION
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory
from edge.job.validation import validate_blanket_job, validate_rig_for_flight, validate_rig_for_job
from edge.perception.pipeline import Perception, load_perception
from edge.recording.schema import RecordHeader
from edge.runtime import systemd
from edge.runtime.aircraft_state import AircraftState, Selection
from edge.runtime.live_state import FlightSetup
from edge.runtime.post_fork_loader import PreparedPerception, prepare_for_fork
from models.errors import ModelError

LOAD_ERRORS = InputError, ModelError, OSError
NO_MODEL_PROVENANCE = {"profile": "none", "model": None, "grader": None}


@dataclass(frozen=True)
class FlyOptions:
    rig_path: Path
    model_path: Path | None
    grader_path: Path | None
    job_path: Path | None
    output_directory: Path
    backend: str
    thread_count: int
    dry_run: bool
    wind: tuple[float, float] | None  # speed_m_s and from_deg
    tank_l: float | None


class LoadedFlight(NamedTuple):
    setup: FlightSetup
    header: RecordHeader
    job: Job | None
    coverage_store: CoverageStore | None
    perception: PreparedPerception | None  # None for a blanket job without a model


class FlightLoader:
    def __init__(self, rig: Rig, options: FlyOptions, state: AircraftState) -> None:
        self._rig = rig
        self._options = options
        self._state = state
        self._command_line = repr([str(_to_absolute(path)) for path in (options.job_path, options.model_path)])
        self._loaded_selection: Selection | None = None
        self._perception: PreparedPerception | None = None
        self._model_signature: tuple[Path, int] | None = None

    @property
    def has_selection(self) -> bool:
        return self._read_selection() is not None

    def has_selection_changed(self) -> bool:
        return self._read_selection() != self._loaded_selection

    def describe_setup(self) -> FlightSetup:
        return self._build_setup(self._read_selection())

    def preload_models(self) -> None:
        """Load the models now. `load_flight` reuses them."""
        if model_path := self.describe_setup().model_path:
            self._load_perception(model_path)

    def load_flight(self) -> LoadedFlight:
        self._loaded_selection = self._read_selection()
        setup = self._build_setup(self._loaded_selection)
        rig = self._rig
        perception = self._load_perception(setup.model_path) if setup.model_path else None
        job_directory = JobDirectory(setup.job_path) if setup.job_path else None
        job = job_directory.job if job_directory else None
        reference = perception.reference if perception else None
        validate_flight(setup, job, reference)
        spec = reference.build_spec(rig.camera.size_px) if reference else NO_PERCEPTION
        provenance = reference.provenance if reference else NO_MODEL_PROVENANCE
        header = RecordHeader(rig.to_record_dict(), spec, provenance, setup.dry_run)
        coverage_store = CoverageStore(job_directory, rig, setup.dry_run, _extend_timeouts) if job_directory else None
        return LoadedFlight(setup._replace(job_name=job.name if job else None), header, job, coverage_store, perception)

    def _read_selection(self) -> Selection | None:
        """A selection lapses when --job or --model is edited, so the operator's latest choice always applies."""
        selection = self._state.read_selection()
        return selection if selection and selection.command_line == self._command_line else None

    def _build_setup(self, selection: Selection | None) -> FlightSetup:
        options = self._options
        source = selection or options
        return FlightSetup(
            rig=self._rig,
            rig_path=options.rig_path.absolute(),
            job_path=_to_absolute(source.job_path),
            model_path=_to_absolute(source.model_path),
            grader_path=_to_absolute(options.grader_path),
            backend=options.backend,
            thread_count=options.thread_count,
            records_directory=options.output_directory.absolute(),
            dry_run=options.dry_run,
            command_line=self._command_line,
        )

    def _load_perception(self, model_path: Path) -> PreparedPerception:
        """An unchanged model is not loaded again, because a GPU grader can take minutes."""
        signature = model_path, model_path.stat().st_mtime_ns if model_path.exists() else 0
        if self._perception is None or signature != self._model_signature:
            options = self._options
            load = partial(load_perception, model_path, options.grader_path)
            self._perception = prepare_for_fork(load, options.backend, options.thread_count, _extend_timeouts)
            self._model_signature = signature
        return self._perception


def validate_flight(setup: FlightSetup, job: Job | None, perception: Perception | None) -> None:
    validate_rig_for_flight(setup.rig, setup.dry_run, uses_camera=perception is not None)
    if perception is None:
        validate_blanket_job(job)
    validate_rig_for_job(setup.rig, job, perception.grade_labels if perception else ())


def _to_absolute(path: Path | None) -> Path | None:
    return path.absolute() if path else None


def _extend_timeouts() -> None:
    """Reading a long job's journals, or building a TensorRT engine, can exceed the start and watchdog timeouts."""
    systemd.notify_systemd(systemd.WATCHDOG, systemd.EXTEND_START_TIMEOUT)
