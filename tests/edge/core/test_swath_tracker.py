"""The swath segments that the core records."""

from dataclasses import replace

from firmware_bridge import events as telemetry
from tests.support.core_harness import make_boom_rig, make_job
from tests.support.core_jobs import SPRAY_EVERYWHERE, make_job_harness


def test_segments_of_a_section_that_never_opened_are_marked_dry():
    harness = make_job_harness(make_job(**SPRAY_EVERYWHERE), make_boom_rig(tank=None))
    harness.event_filter = lambda event: (
        replace(event, sections_open=(False, *event.sections_open[1:]))
        if isinstance(event, telemetry.SectionOutputs)
        else event
    )
    assert harness.run_for(3)[-1][1].reason == "valve did not open"
    assert (
        [replace(segment, state="crop") for segment in harness.get_segments("dry")]
        == [segment for segment in harness.get_segments() if segment.nozzle_index == 0]
        != []
    )


def test_position_jump_emits_no_connecting_segment():
    harness = make_job_harness(make_job(**SPRAY_EVERYWHERE))
    harness.run_for(2)
    harness.event_filter = lambda event: (
        replace(event, lat_deg=event.lat_deg + 0.02) if isinstance(event, telemetry.Position) else event
    )
    harness.run_for(1)
    assert max(strip.end_m.real for strip in harness.get_segments()) < 10
