"""The text, severity and rate of the pilot's messages."""

from typing import NamedTuple

import pytest

from edge.config.job import Job, JobDetails
from edge.config.rig import TankSettings
from edge.core.interlocks import ALARMS, INTERLOCKS
from edge.core.reasons import Reason
from edge.runtime.pilot_messages import CRITICAL, INFO, NOTICE, PILOT_MESSAGES, WARNING, StandbyReason, get_pilot_text
from edge.runtime.status_reporter import PilotStatus, StatusReporter, format_job_texts

STEP_S = 0.05


class SentText(NamedTuple):
    at_s: float
    severity: int
    text: str


def collect_texts(*phases, reporter=None):
    """Each phase is a duration in seconds, and a PilotStatus or the reason of an armed aircraft."""
    reporter = reporter or StatusReporter(dry_run=False)
    texts = []
    now_s = 0.0
    for duration_s, status in phases:
        status = PilotStatus(status, is_armed=True) if isinstance(status, str) else status
        for _ in range(round(duration_s / STEP_S)):
            messages = reporter.build_messages(now_s, status)
            texts += [SentText(now_s, sent.severity, sent.text) for sent in messages if sent.get_type() == "STATUSTEXT"]
            now_s += STEP_S
    return texts


def get_spoken_texts(texts):
    return [(sent.severity, sent.text) for sent in texts if sent.severity <= NOTICE]


def test_every_reason_has_a_row():
    assert set(PILOT_MESSAGES) == {*Reason, *StandbyReason} >= set(INTERLOCKS)


@pytest.mark.parametrize("dry_run", [False, True])
def test_every_text_fits_and_only_an_open_valve_is_called_on(dry_run):
    for reason in PILOT_MESSAGES:
        status = PilotStatus(reason, is_armed=True, tank_l=999.9)
        text = collect_texts((STEP_S, status), reporter=StatusReporter(dry_run))[0].text
        assert text.partition(": ")[2] in (get_pilot_text(reason), f"{get_pilot_text(reason)}, tank 999.9 L")
        assert len(text) <= 50
        assert (" on: " in text) == (reason == Reason.CROP)
        assert (" ALARM: " in text) == (reason in ALARMS)


def test_ordinary_lanes_and_turns_are_spoken_once():
    lane = [(3, "crop"), (1.5, "not crop")] * 4
    turn = [(2, "boundary"), (1, "dose out of reach"), (2, "speed"), (1, "flying sideways"), (0.5, "tilt")]
    turn += [(1, "speed"), (1, "ground not seen"), (2, "boundary"), (0.5, "pump starting")]
    texts = collect_texts((8, "taking off or landing"), *(lane + turn) * 5, (20, "mission item"))
    assert get_spoken_texts(texts) == [(NOTICE, "Spray on: over the target")]
    assert len(texts) <= 6 * 5


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("boundary", (NOTICE, "Spray off: outside this job's spray area")),
        ("already sprayed", (NOTICE, "Spray off: already sprayed in this job")),
        ("dose out of reach", (WARNING, "Spray off: wrong speed for the rate")),
    ],
)
def test_lane_on_which_nothing_can_open_is_spoken_once(reason, expected):
    texts = collect_texts((50, reason))
    assert get_spoken_texts(texts) == [expected]
    assert {sent.text for sent in texts} == {expected[1]}


def test_empty_tank_is_a_warning_at_once_and_then_once_a_minute():
    warnings = [sent for sent in collect_texts((5, "crop"), (70, "tank empty")) if sent.severity == WARNING]
    assert [sent.at_s for sent in warnings] == pytest.approx([5, 65], abs=0.2)


def test_alarm_is_repeated():
    assert (
        get_spoken_texts(collect_texts((12, "valve did not close")))
        == [(CRITICAL, "Spray ALARM: valve did not close")] * 3
    )


def test_intermittent_fault_is_rate_limited_and_the_last_spoken_text_is_true():
    spoken = get_spoken_texts(collect_texts(*[(0.5, "crop"), (0.5, "perception late")] * 25, (12, "crop")))
    assert len(spoken) <= 7
    assert spoken[-1][1].startswith("Spray on")


def test_fault_on_the_ground_is_spoken_only_if_it_outlasts_the_start():
    fault = PilotStatus("frame too old")
    assert get_spoken_texts(collect_texts((3, fault), (100, PilotStatus("disarmed")))) == []
    assert get_spoken_texts(collect_texts((200, fault))) == [(WARNING, "Spray off: no picture from the camera")]


def test_job_product_and_tank_are_named_on_connection_and_spoken_at_arming():
    job = Job(name="North\n40", origin_deg=(0, 0), field_wkt="", allowed_wkt="", details=JobDetails(product="Copper"))
    disarmed = PilotStatus("disarmed", tank_l=8)
    texts = collect_texts(
        (2, disarmed._replace(is_connected=False)),
        (2, disarmed),
        (2, PilotStatus("taking off or landing", is_armed=True, tank_l=8)),
        reporter=StatusReporter(False, format_job_texts(job)),
    )
    expected = ["Job: North 40", "Product: Copper", "Tank: 8.0 L"]
    connected = [sent.text for sent in texts if sent.at_s > 1.9 and sent.severity == INFO]
    assert connected[:4] == ["Spray off: disarmed, tank 8.0 L", *expected]
    assert get_spoken_texts(texts) == [(NOTICE, text) for text in expected]


def test_long_name_is_truncated_between_characters():
    reporter = StatusReporter(False, ("Job: " + "é" * 100,))
    reporter.build_messages(0, PilotStatus("disarmed"))
    (message,) = reporter.build_messages(STEP_S, PilotStatus("disarmed"))
    assert message._text_raw == ("Job: " + "é" * 22).encode()


def test_low_tank_is_spoken_once():
    phases = [(1, PilotStatus("crop", is_armed=True, tank_l=level_dl / 10)) for level_dl in range(30, 5, -1)]
    texts = collect_texts(*phases, reporter=StatusReporter(False, tank=TankSettings(capacity_l=10)))
    assert [text for _, text in get_spoken_texts(texts) if "low" in text] == ["Tank low: 2.1 L left"]
