"""Only routine telemetry is deferred, and only until the wake time."""

import math
from dataclasses import replace

import pytest

from edge.core.events import Frame, OperatorStop
from edge.core.step import ALL_CLOSED
from edge.core.step_scheduler import StepScheduler
from firmware_bridge import events as telemetry

SPRAYING = replace(ALL_CLOSED, open=True, wake_at_s=1)
ZEROS = 0, 0, 0
ROUTINE_EVENTS = [
    telemetry.Attitude(0, ZEROS, ZEROS),
    telemetry.Position(0, 50, 8, 5, ZEROS),
    telemetry.RangefinderReading(0, 5),
    telemetry.HealthReport(0, "gps", True),
    telemetry.Heartbeat(0, armed=True, mode="AUTO", failsafe=False),
    telemetry.RcChannels(0, (1500, 2000)),
    telemetry.MissionCurrent(0, 3, 9),
    telemetry.GpsAccuracy(0, 0.1),
]


@pytest.fixture
def scheduler():
    scheduler = StepScheduler()
    assert scheduler.collect_events(0, SPRAYING, ROUTINE_EVENTS) == ROUTINE_EVENTS  # the first statuses are changes
    return scheduler


def test_routine_events_are_deferred_until_the_wake_time(scheduler):
    assert scheduler.collect_events(0.99, SPRAYING, ROUTINE_EVENTS) is None
    assert scheduler.collect_events(0.99, SPRAYING, []) is None
    assert scheduler.collect_events(1, SPRAYING, ROUTINE_EVENTS) == ROUTINE_EVENTS * 2
    assert scheduler.collect_events(1, SPRAYING, []) == []


@pytest.mark.parametrize(
    "event",
    [
        telemetry.Attitude(0, (0, math.nan, 0), ZEROS),
        telemetry.Attitude(0, ZEROS, (0, 0, math.inf)),
        telemetry.Position(0, math.nan, 8, 5, ZEROS),
        telemetry.Position(0, 50, 8, 5, (math.nan, 0, 0)),
        telemetry.RangefinderReading(0, math.nan),
        telemetry.HealthReport(0, "gps", False),
        telemetry.Heartbeat(0, armed=False, mode="AUTO", failsafe=False),
        telemetry.Heartbeat(0, armed=True, mode="RTL", failsafe=False),
        telemetry.Heartbeat(0, armed=True, mode="AUTO", failsafe=True),
        telemetry.RcChannels(0, (1500, 1000)),
        telemetry.MissionCurrent(0, 4, 9),
        telemetry.GpsAccuracy(0, 2),
        telemetry.ValveFeedback(0, True),
        telemetry.WindEstimate(0, (9, 0)),
        telemetry.Rebooted(),
        OperatorStop(True),
        Frame(0, 0),
    ],
)
def test_any_other_event_needs_a_step_at_once(scheduler, event):
    events = [*ROUTINE_EVENTS, event, *ROUTINE_EVENTS[:4]]
    assert scheduler.collect_events(0, SPRAYING, events) == events


def test_status_that_changes_during_a_due_step_is_remembered(scheduler):
    scheduler.collect_events(1, SPRAYING, [telemetry.RcChannels(0, (1500, 1000))])
    assert scheduler.collect_events(0, SPRAYING, [telemetry.RcChannels(0, (1500, 2000))])
