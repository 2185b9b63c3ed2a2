"""What the pilot is told of hazards and of unknown ground."""

import pytest

from edge.core.reasons import Reason
from edge.runtime.pilot_messages import CRITICAL, WARNING
from edge.runtime.status_reporter import PilotStatus, StatusReporter


def collect_texts(statuses, severity):
    """`statuses` are 0.1 s apart."""
    reporter = StatusReporter(dry_run=False)
    messages = [each for index, status in enumerate(statuses) for each in reporter.build_messages(index / 10, status)]
    return [each.text for each in messages if each.get_type() == "STATUSTEXT" and each.severity == severity]


def test_each_stop_is_announced_once_even_while_other_sections_spray():
    statuses = [PilotStatus(Reason.CROP, is_armed=True, hazard_stop_count=index // 80) for index in range(240)]
    assert collect_texts(statuses, CRITICAL) == ["Spray STOP: possible person, animal or vehicle"] * 2


@pytest.mark.parametrize(("unknown_tenths", "warning_count"), [(1, 0), (4, 1)])
def test_pilot_is_warned_when_short_stretches_of_unknown_ground_add_up(unknown_tenths, warning_count):
    reasons = [Reason.UNKNOWN_GROUND if index % 10 < unknown_tenths else Reason.CROP for index in range(400)]
    texts = collect_texts([PilotStatus(reason, is_armed=True) for reason in reasons], WARNING)
    assert len(texts) == warning_count
    assert all(text.endswith("% of ground unknown, not sprayed") for text in texts)
