"""Upgrades from earlier flight record versions, so that code above the reader sees only the current one."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from edge.config.rig import Rig
from edge.core.events import Grade, StatedWind
from edge.core.wind import ESTIMATE_TIMEOUT_S, build_assumed_wind
from edge.recording.schema import ControlStep, RecordedFrame
from firmware_bridge.events import WindEstimate


def upgrade_version_1(entries: Iterable[ControlStep | Grade | RecordedFrame]) -> Iterator[ControlStep | RecordedFrame]:
    """Move each grade from its own topic into the events of a step, and derive `sections` for the single nozzle.

    A grade joins the step before it, so that those after the last step are retained.
    """
    step: ControlStep | None = None
    frames: list[RecordedFrame] = []
    grades: list[Grade] = []
    for entry in entries:
        if isinstance(entry, Grade):
            grades.append(entry)
        elif isinstance(entry, RecordedFrame):
            frames.append(entry)
        else:
            if step:
                yield _upgrade_version_1_step(step, grades)
                grades = []
            yield from frames
            frames = []
            step = entry
    if step:
        yield _upgrade_version_1_step(step, grades)
    yield from frames


def _upgrade_version_1_step(step: ControlStep, grades: list[Grade]) -> ControlStep:
    decision = replace(step.decision, section_mask=int(step.decision.open))
    return replace(step, events=(*step.events, *grades), decision=decision)


def upgrade_version_2(
    entries: Iterable[ControlStep | RecordedFrame], rig: Rig, has_wind_section: bool
) -> Iterator[ControlStep | RecordedFrame]:
    """Add `StatedWind` events for the wind that the recording core used implicitly.

    That was calm for a rig with no wind section, the rig's own wind if it stated one, and otherwise the autopilot's
    estimate, of which exactly 0 counted as calm.
    """
    used_estimate = has_wind_section and rig.wind.speed_m_s is None
    stated_winds = [] if used_estimate else [build_assumed_wind(rig)]
    for entry in entries:
        if isinstance(entry, ControlStep):
            if used_estimate:
                stated_winds = [
                    StatedWind((0.0, 0.0), event.at_s + ESTIMATE_TIMEOUT_S)
                    for event in entry.events
                    if isinstance(event, WindEstimate) and not any(event.velocity_m_s)
                ]
            if stated_winds:
                entry = replace(entry, events=(*entry.events, *stated_winds))
                stated_winds = []
        yield entry
