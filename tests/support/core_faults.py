"""Filters for `CoreHarness.event_filter`. Each maps an event to itself, to another event, or to None to drop it."""

import cmath
from dataclasses import replace

from firmware_bridge import events as telemetry
from tests.support.core_harness import HOME


def override_fields(event_type, health_check=None, **fields):
    """A callable in `fields` computes the new value from the event. `health_check` selects one kind of Health."""

    def filter_event(event):
        if not (isinstance(event, event_type) and health_check in (None, getattr(event, "check", None))):
            return event
        return replace(event, **{name: value(event) if callable(value) else value for name, value in fields.items()})

    return filter_event


def drop_events(*event_types):
    return lambda event: None if isinstance(event, event_types) else event


def drop_health_reports(check):
    return lambda event: None if getattr(event, "check", None) == check else event


def substitute_events(event_type, build_substitute):
    return lambda event: build_substitute(event) if isinstance(event, event_type) else event


def follow_trajectory(trajectory):
    """`trajectory` maps a time to a position, north + east * 1j. The aircraft faces along it, at a height of 3 m."""

    def filter_event(event):
        if not isinstance(event, telemetry.Position | telemetry.Attitude):
            return event
        position = trajectory(event.at_s)
        velocity = (trajectory(event.at_s + 1e-3) - position) / 1e-3
        if isinstance(event, telemetry.Attitude):
            return replace(event, angles_rad=(0, 0, cmath.phase(velocity)))
        coordinates_deg = HOME.to_lat_lon_deg(position)
        return telemetry.Position(event.at_s, *coordinates_deg, 3, (velocity.real, velocity.imag, 0))

    return filter_event
