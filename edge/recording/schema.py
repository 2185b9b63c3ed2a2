"""The entries of a flight record, and its MCAP topics. `codec` holds their stored names."""

from dataclasses import dataclass
from typing import Any

from edge.core.events import Decision, Event
from edge.core.perception_spec import PerceptionSpec

FORMAT_VERSION = 3
METADATA_NAME = "sprayline"
STEPS_TOPIC = "/steps"
FRAMES_TOPIC = "/frames"


@dataclass(frozen=True, slots=True)
class RecordHeader:
    """The configuration of one control core. A new record begins whenever control creates a core."""

    rig: dict[str, Any]
    perception_spec: PerceptionSpec
    provenance: dict[str, Any]
    dry_run: bool
    job: dict[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ControlStep:
    """The input and output of one call to the core."""

    now_s: float
    events: tuple[Event, ...]
    decision: Decision
    sent: bool  # the decision's command passed the command filter and was written to the link
    boot_s: float  # the autopilot's clock; NaN until it is known
    system_id: int
    duration_s: float


@dataclass(frozen=True, slots=True)
class RecordedFrame:
    """A downscaled copy of a frame that perception examined."""

    frame_index: int
    jpeg: bytes
