"""The types of a flight's `summary.json`, which also has a `version` key. The keys are the file format."""

from typing import Any

from typing_extensions import NotRequired, TypedDict

from ground.jobs.record_schema import AlarmDescription, AppliedMetrics, ChemicalSaving


class OriginPosition(TypedDict):
    lat: float
    lon: float


class FlightAlarm(AlarmDescription):
    at_s: float  # since the start of the flight


class TargetCounts(TypedDict):
    """The targets that a spot model found in the swath, while no interlock was active."""

    sprayed: int
    missed: int
    undersized: int
    min_size_m: float


class HazardDescription(TypedDict):
    """Something that may have been a person, an animal or a vehicle."""

    at_s: float  # of its first view, since the start of the flight
    latitude_deg: float | None
    longitude_deg: float | None
    size_m: float
    evidence: str


class FlightMetrics(TypedDict):
    origin: OriginPosition | None
    start_utc: str | None
    duration_s: float
    frames: int
    frames_classified: int
    openings: int
    flown_m: float
    sprayed_m: float
    sprayed_m2: float
    chemical_saved: float | None
    seconds_by_reason: dict[str, float]
    grades: dict[str, int]
    job: str | None
    alarms: list[FlightAlarm]
    uncommanded_m2: float
    applied: AppliedMetrics | None
    saving: ChemicalSaving | None
    targets: TargetCounts | None  # None unless the model is a spot model
    hazards: list[HazardDescription]
    unknown_fraction: float | None  # of the ground that the model classified under the nozzles


class ModelIdentity(TypedDict):
    name: str
    sha256: str


class GraderIdentity(ModelIdentity):
    backend: str
    threads: NotRequired[int]
    trained_on: str


class FlightSummary(FlightMetrics):
    """The keys that every summary has."""

    title: str
    what: str
    profile: str
    model: ModelIdentity | None  # None for a blanket flight without a camera
    grader: GraderIdentity | None
    warnings: list[str]
    assumptions: list[str]
    rig: dict[str, Any]


class DecisionDifference(TypedDict):
    from_s: float
    to_s: float
    flown: str
    replayed: str


class RecordSummary(FlightSummary):
    """From `report`, and from `replay` of a flight record."""

    dry_run: bool
    commanded_open_s: float
    confirmed_open_s: float | None
    whole: bool
    uncertain_from_s: float | None
    differences: list[DecisionDifference] | None


class VideoReplaySummary(FlightSummary):
    """From `replay` of a video or of photographs."""

    log: str | None
    first_frame_boot_s: float
    sync_confidence: float | None
    video_gaps: int
    log_gaps: int | None
    online_test: dict[str, float | None] | None


class RecordSummaryFile(RecordSummary):
    """As `write_report` stores it, with the format version."""

    version: int


class VideoReplaySummaryFile(VideoReplaySummary):
    """As `write_report` stores it, with the format version."""

    version: int
