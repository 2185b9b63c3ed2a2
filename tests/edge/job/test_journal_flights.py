"""Each flight of one core has its own journal, and a fault is journalled even if it began without one."""

import shapely
from pytest import approx

from edge.core.events import UNCOMMANDED, Alarm, CoverageCheckpoint, Decision, SwathSegment
from edge.job.coverage_store import CoverageStore
from edge.recording.schema import ControlStep
from firmware_bridge.events import Heartbeat, WallTime
from ground.jobs.application_record import build_application_record
from tests.support.core_harness import make_boom_rig, make_job
from tests.support.journals import create_job_directory


def build_step(now_s, events=(), entries=()):
    decision = Decision(False, "", False, None, 0, coverage_events=tuple(entries))
    return ControlStep(now_s, tuple(events), decision, sent=False, boot_s=0, system_id=1, duration_s=0)


def create_store(tmp_path):
    job = make_job(shapely.box(0, 0, 9, 9))
    return CoverageStore(create_job_directory(tmp_path, job), make_boom_rig())


def test_each_arming_is_a_sortie_with_its_own_volumes(tmp_path):
    store = create_store(tmp_path)
    store.start_sortie("never-armed.mcap")
    store.start_sortie("flight.mcap")
    store.write_step(build_step(0, [WallTime(0, 1.8e9)]))
    for index, (volume_l, total_l) in enumerate([(0.1, 0.1), (0.3, 0.4)]):
        now_s = 100.0 * index
        strip = SwathSegment(0, "crop", now_s + 1, now_s + 2, 1j + index * 2j, 5 + 1j + index * 2j, 1, volume_l, True)
        mark = CoverageCheckpoint(now_s + 3, total_l, total_l, 5.0, ())
        store.write_step(build_step(now_s, [Heartbeat(now_s, True, "AUTO", False)]))
        store.write_step(build_step(now_s + 3, [Heartbeat(now_s + 3, True, "AUTO", False)], [strip, mark]))
        store.write_step(build_step(now_s + 9, [Heartbeat(now_s + 9, False, "AUTO", False)]))
    store.end_sortie(control_ended=True)
    record = build_application_record(store.directory)[1]
    sorties = record["sorties"]
    assert [sortie["measured"]["volume_l"] for sortie in sorties] == approx([0.1, 0.3])
    assert [sortie["start_utc"][11:19] for sortie in sorties] == ["08:00:01", "08:01:41"]
    assert all(sortie["whole"] for sortie in sorties)
    assert record["missing_sorties"] == []


def test_faults_without_a_journal_are_written_to_the_next_one(tmp_path):
    store = create_store(tmp_path)
    strip = SwathSegment(0, UNCOMMANDED, 1, 2, 1j, 5 + 1j, 1, 0.1, False)
    store.write_step(build_step(2, entries=[Alarm(1, "valve did not close", "valve", None), strip]))
    store.start_sortie("first.mcap")
    store.start_sortie("second.mcap")
    store.end_sortie(control_ended=True)
    record = build_application_record(store.directory)[1]
    assert (len(record["alarms"]), record["total"]["uncommanded_m2"]) == (1, 5)
