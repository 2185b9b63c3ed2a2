import base64
from dataclasses import replace

import numpy as np
from pytest import approx

from edge.core.events import CropGrid, Hazard, HazardStatus
from edge.core.reasons import Reason
from ground.reports.flight_page import write_report
from ground.reports.flight_statistics import FlightStatistics
from ground.reports.flight_warnings import collect_perception_warnings
from tests.support.core_harness import HOME, CoreHarness


def collect_statistics(harness, duration_s):
    statistics = FlightStatistics(harness.rig)
    step_core = harness.core.step

    def record_step(now_s, events):
        decision = step_core(now_s, events)
        statistics.record_step(now_s, events, decision, harness.core)
        return decision

    harness.core.step = record_step
    statistics.start_s = 0
    harness.run_for(duration_s)
    statistics.set_end_time(harness.now_s)
    return statistics


def test_report_shows_a_hazard_with_its_image_and_lists_its_ground_as_missed(tmp_path):
    harness = CoreHarness()
    person = Hazard(0, 1, HazardStatus.SUSPECTED, 8 + 0j, 0.4, evidence="appearance", jpeg=np.uint8([1, 2, 3, 4, 5, 6]))
    mistake = replace(person, track_id=2)
    harness.pending_events += [person, mistake, replace(mistake, status=HazardStatus.WITHDRAWN)]
    harness.pending_events.append(replace(person, status=HazardStatus.CONFIRMED, jpeg=None))
    statistics = collect_statistics(harness, 4)
    metrics = statistics.compute_metrics()
    assert [each["latitude_deg"] for each in metrics["hazards"]] == [approx(HOME.to_lat_lon_deg(8 + 0j)[0], abs=1e-6)]
    assert metrics["applied"]["missed_m2_by_reason"][Reason.HAZARD] == approx(4, abs=0.8)
    assert metrics["saving"]["spared_m2"] == 0
    warnings = list(collect_perception_warnings(metrics))
    summary = {
        **metrics,
        "title": "",
        "what": "",
        "model": None,
        "grader": None,
        "warnings": warnings,
        "assumptions": [],
    }
    write_report(tmp_path, summary, statistics)
    page = (tmp_path / "report.html").read_text()
    assert "near the track: 1." in page
    assert base64.b64encode(person.jpeg).decode() in page


def test_report_warns_when_much_of_the_ground_is_unknown():
    harness = CoreHarness(crop_m=[(-1, 8)])
    harness.event_filter = lambda event: (
        replace(event, is_in_distribution=event.spray_scores > 0.5) if isinstance(event, CropGrid) else event
    )
    metrics = collect_statistics(harness, 4).compute_metrics()
    assert metrics["unknown_fraction"] == approx(0.5, abs=0.06)
    assert [each[:27] for each in collect_perception_warnings(metrics)] == ["The model did not recognise"]
