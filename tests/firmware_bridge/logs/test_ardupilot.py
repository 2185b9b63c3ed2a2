"""Autopilot states in a dataflash log."""

import numpy as np

from firmware_bridge import events as ev
from firmware_bridge.logs import open_log
from sim.world.dataflash_writer import build_copter_tables, encode_dataflash


def get_latest_event(segment, at_s, event_type, check=None):
    candidates = [
        (time_s, event)
        for time_s, event in segment.read_state_events()
        if isinstance(event, event_type) and getattr(event, "check", None) == check and time_s <= at_s
    ]
    return max(candidates, key=lambda candidate: candidate[0])[1]


def test_states_persist_until_next_transition(log_paths, make_log):
    start_s = open_log(log_paths["tlog"]).segments[0].span_s[0]
    times_us = (start_s + np.arange(12)) * 1e6
    tables = build_copter_tables(open_log(log_paths["tlog"]).segments[0]) | {
        "MODE": ("QM", {"TimeUS": times_us[[0, 9]], "Mode": [3, 6]}),
        "ARM": ("QB", {"TimeUS": times_us[[2]], "ArmState": 1}),
        "ERR": ("QBB", {"TimeUS": times_us[[3, 4, 5, 7]], "Subsys": [5, 6, 5, 6], "ECode": [1, 1, 0, 0]}),
        "MSG": ("QZ", {"TimeUS": times_us[[1, 8]], "Message": [b"Mission: 2 WP", b"Mission: 3 Land"]}),
        "GPA": ("QBC", {"TimeUS": times_us[[1]], "I": 0, "HAcc": 1.25}),
    }
    (segment,) = make_log(encode_dataflash(tables)).segments
    heartbeats = [get_latest_event(segment, start_s + index + 0.5, ev.Heartbeat) for index in range(10)]
    assert [heartbeat.armed for heartbeat in heartbeats] == [False] * 2 + [True] * 8
    assert [heartbeat.failsafe for heartbeat in heartbeats] == [False] * 3 + [True] * 4 + [False] * 3
    assert [heartbeat.mode for heartbeat in heartbeats] == ["AUTO"] * 9 + ["RTL"]
    assert [get_latest_event(segment, start_s + index, ev.HealthReport, "radio").ok for index in (2, 4, 6)] == [
        True,
        False,
        True,
    ]
    assert [get_latest_event(segment, start_s + index, ev.MissionItemKind) for index in (7, 9)] == [
        ev.MissionItemKind(2, True),
        ev.MissionItemKind(3, False),
    ]
    assert (
        get_latest_event(segment, 1e3, ev.GpsAccuracy).sigma_m,
        get_latest_event(segment, 1e3, ev.RcChannels).pwm[7],
    ) == (
        1.25,
        1800,
    )
