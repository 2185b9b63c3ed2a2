"""The core's input events other than telemetry, and its output. Times are on the companion's monotonic clock.

Positions are relative to the job's origin, or else to the flight's first position.
Records store these dataclasses' fields by position: never reorder them.
"""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from calibration.geometry.position import PositionNE, VelocityNE
from edge.core.reasons import Reason
from firmware_bridge.events import TelemetryEvent

PLANNED_REASONS = (
    Reason.CROP,
    Reason.NOT_CROP,
    Reason.ALREADY_SPRAYED,
    Reason.NOT_PRESCRIBED,
    Reason.BOUNDARY,
    Reason.DOWNWIND_BUFFER,
    Reason.TARGET_TOO_SMALL,
)

# A swath segment's state is a Reason, or one of these.
DRY = "dry"  # a second copy of a segment in which no liquid flowed
UNCERTAIN = "uncertain"  # an estimate of a segment that was never written
UNCOMMANDED = "uncommanded"  # the outputs were reported open while they were commanded closed
RETRACTED = "retracted"  # removed from the coverage by `job retract`; the core never emits it
WETTING_STATES = Reason.CROP, DRY, UNCERTAIN, UNCOMMANDED


@dataclass(frozen=True, slots=True)
class PreflightStatus:
    passed: bool
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Frame:
    """The camera has delivered a new frame. Its pixels stay outside the core."""

    index: int
    exposed_s: float
    # On a gimbal: the attitude of an aircraft whose downward camera would see the same. NaN if it is not known.
    view_rad: tuple[float, float, float] | None = None


@dataclass(frozen=True, slots=True, eq=False)
class CropGrid:
    """The `field` profile's map of the ground ahead. Rows run north and columns east."""

    exposed_s: float
    corner_m: PositionNE  # the centre of cell [0, 0]
    cell_size_m: float
    spray_scores: np.ndarray  # float32, 0 to 1; 0 where the ground is unknown or has too few views
    is_in_distribution: np.ndarray  # bool: within the training distribution
    view_counts: np.ndarray  # uint8


@dataclass(frozen=True, slots=True)
class FrameClassification:
    """The `paper` profile's class for the latest window of frames."""

    exposed_s: float
    spray: bool | None  # None until the window is full, and for frames that show nothing
    similarity: tuple[float, float]  # to non-spray and to spray


@dataclass(frozen=True, slots=True)
class Grade:
    exposed_s: float
    centre_m: PositionNE
    side_m: float
    label: str
    confidence: float


class HazardStatus(str, Enum):
    """The values are stored in records."""

    SUSPECTED = "suspected"  # closes nozzles, but a later view can withdraw it
    CONFIRMED = "confirmed"
    WITHDRAWN = "withdrawn"


@dataclass(frozen=True, slots=True, eq=False)
class Hazard:
    """The latest view of something that may be a person, an animal or a vehicle."""

    exposed_s: float
    track_id: int  # the same in every view of one hazard
    status: HazardStatus
    position_m: PositionNE
    radius_m: float
    velocity_m_s: VelocityNE = 0j
    evidence: str = ""  # "appearance", "unlike the field" or "movement"
    jpeg: np.ndarray | None = None  # uint8: a north-up image of it, in a few of its views


@dataclass(frozen=True, slots=True, eq=False)
class CoverageTile:
    """One tile of the ground that the job's earlier sorties dosed."""

    row: int
    column: int
    packed: np.ndarray


@dataclass(frozen=True, slots=True)
class CoverageLoaded:
    """The job's earlier sorties have been loaded, in this many tiles."""

    tile_count: int


@dataclass(frozen=True, slots=True)
class TankRefilled:
    level_l: float  # infinity for full, NaN for unknown


@dataclass(frozen=True, slots=True)
class StatedWind:
    """The wind that the operator stated for this run. It is valid until `expires_s`."""

    velocity_m_s: tuple[float, float]  # toward north and east
    expires_s: float


@dataclass(frozen=True, slots=True)
class OperatorStop:
    """The state of the console's stop button, which inhibits spraying while it is latched."""

    is_latched: bool


@dataclass(frozen=True, slots=True)
class OperatorAction:
    """Something that the operator did on the console. It is recorded, and the core ignores it."""

    description: str


PERCEPTION_RESULTS = CropGrid, FrameClassification
Event = (
    TelemetryEvent
    | PreflightStatus
    | Frame
    | CropGrid
    | FrameClassification
    | Grade
    | Hazard
    | CoverageTile
    | CoverageLoaded
    | TankRefilled
    | StatedWind
    | OperatorStop
    | OperatorAction
)


@dataclass(frozen=True, slots=True)
class SwathSegment:
    """A rectangle of ground that one nozzle's liquid landed on, or would have. Times are when it left the nozzle."""

    nozzle_index: int
    state: str
    start_s: float
    end_s: float
    start_m: PositionNE
    end_m: PositionNE
    width_m: float
    volume_l: float  # as commanded; 0 if the rig does not give its flow
    confirmed: bool  # the autopilot reported the outputs open


@dataclass(frozen=True, slots=True)
class CoverageCheckpoint:
    """Every swath segment up to now has been emitted. Volumes are totals since control started."""

    at_s: float
    commanded_l: float
    measured_l: float | None
    level_l: float | None
    # For each nozzle: north, east, their velocities, width and litres a minute. Empty while none can be open.
    nozzle_states: tuple[tuple[float, ...], ...]
    uncommanded_mask: int = 0  # a bit for each nozzle that is reported open against its command


@dataclass(frozen=True, slots=True)
class Alarm:
    """The onset of a fault of an output or of the flow meter."""

    at_s: float
    reason: str
    source: str  # "valve", "section N" or "flow meter"
    position_m: PositionNE | None  # of the aircraft; None if it is unknown


IDLE_NOZZLE_STATE = (0.0,) * 6  # in `CoverageCheckpoint.nozzle_states`
CoverageEvent = SwathSegment | CoverageCheckpoint | Alarm


@dataclass(frozen=True, slots=True)
class Corridor:
    """The strip of ground that the nozzle is about to cross."""

    start_m: PositionNE
    direction: complex  # a unit vector
    visible_m: tuple[float, float]  # the range of distances along it that is in the frame
    half_width_m: float

    def get_point(self, along_m: float) -> PositionNE:
        return self.start_m + self.direction * along_m


@dataclass(frozen=True, slots=True, eq=False)
class InferenceRequest:
    """A request to perception to classify or grade a frame, or to scan it for hazards."""

    frame: Frame
    classify: bool
    grade: bool
    pixel_from_ground: np.ndarray | None  # None when the pose at exposure is not known
    corridor: Corridor | None
    lens: tuple[float, ...] = ()  # the camera's, like the gains
    gains: tuple[float, ...] = ()
    scans_hazards: bool = False


@dataclass(frozen=True, slots=True)
class Decision:
    open: bool
    reason: str
    send: bool  # command the valve to this state now
    inference_request: InferenceRequest | None
    wake_at_s: float  # the deadline for the next step, even without events
    section_mask: int = 0  # a bit for each open nozzle, the first the lowest
    pump_pwm: int = 0  # 0 is off
    resend_mask: int = 0  # the sections, and PUMP_BIT for the pump, to be commanded along with the valve
    coverage_events: tuple[CoverageEvent, ...] = ()
