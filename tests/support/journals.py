"""Journals of straight lanes, whose areas and volumes can be calculated by hand."""

from dataclasses import replace

import shapely

from edge.core import events
from edge.core.coverage import CoverageMap
from edge.core.reasons import Reason
from edge.core.tank import METER_LAG_S
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory, save_job
from edge.job.journal_writer import JournalWriter
from edge.recording.schema import ControlStep
from firmware_bridge.events import WallTime
from tests.support.core_harness import make_boom_rig, make_job

INJECTION_TEXT = '<img src=x onerror="alert(1)">$body {{ 7 * 7 }}, Zoë'
NOZZLE_COUNT = 8
STRIP_VOLUME_L = 0.003  # 2 m by 0.5 m at 30 L/ha
STRIP_DURATION_S = 0.5


class JournalBuilder:
    """Builds the entries of a 4 m boom of eight nozzles that flies north at 4 m/s, with a meter that lags."""

    def __init__(self):
        self.entries = []
        self._now_s = 0.0
        self._commanded_l = 0.0
        self._delivered_l = 0.0

    def add_lane(self, east_m, states, flow_ratio=lambda index: 1.0, confirmed=True, truncated=False):
        """`states` has one for each 2 m. A dry strip is added as crop, and again as dry at the end of the lane."""
        self._add_mark(5)
        offsets_m = [east_m - 1.75 + nozzle / 2 for nozzle in range(NOZZLE_COUNT)]
        dry_strips = []
        for index, state in enumerate(states):
            is_open = state in (Reason.CROP, events.DRY)
            north_m = 2 * index
            strips = [
                events.SwathSegment(
                    nozzle_index=nozzle,
                    state=Reason.CROP if is_open else state,
                    start_s=self._now_s,
                    end_s=self._now_s + STRIP_DURATION_S,
                    start_m=complex(north_m, offset_m),
                    end_m=complex(north_m + 2, offset_m),
                    width_m=0.5,
                    volume_l=STRIP_VOLUME_L if is_open else 0.0,
                    confirmed=confirmed and is_open,
                )
                for nozzle, offset_m in enumerate(offsets_m)
            ]
            self.entries += strips
            if state == events.DRY:
                dry_strips += [replace(strip, state=events.DRY) for strip in strips]
            commanded_l = NOZZLE_COUNT * STRIP_VOLUME_L if is_open else 0.0
            delivered_l = commanded_l * flow_ratio(index) if state == Reason.CROP else 0.0
            self._commanded_l += commanded_l
            self._delivered_l += delivered_l
            uncounted_l = 0.0 if truncated else delivered_l * METER_LAG_S / STRIP_DURATION_S
            nozzle_states = tuple((north_m + 2, offset_m, 4, 0, 0.5, 0.36) for offset_m in offsets_m)
            self._add_mark(STRIP_DURATION_S, uncounted_l, nozzle_states)
        self.entries += dry_strips
        if not truncated:
            self._add_mark(STRIP_DURATION_S)

    def add_leak(self, volume_l):
        self._delivered_l += volume_l
        self._add_mark(10)

    def write_journal(self, directory, rig, unix_at_zero_s=None, control_ended=True):
        journal = JournalWriter(directory, rig, "flight-1.mcap")
        clock_events = (WallTime(0, unix_at_zero_s),) if unix_at_zero_s else ()
        decision = events.Decision(False, "", False, None, 0, coverage_events=tuple(self.entries))
        journal.write_step(
            ControlStep(self._now_s, clock_events, decision, sent=False, boot_s=0, system_id=1, duration_s=0)
        )
        journal.close(control_ended)

    def _add_mark(self, elapsed_s, uncounted_l=0.0, nozzle_states=()):
        self._now_s += elapsed_s
        measured_l = self._delivered_l - uncounted_l
        self.entries.append(events.CoverageCheckpoint(self._now_s, self._commanded_l, measured_l, 5.0, nozzle_states))


def create_job_directory(path, job):
    save_job(path, job)
    return JobDirectory(path)


def create_reference_job(path):
    """Create a 30 m by 40 m field with a pond, one sortie with a lane of each kind, and one that loses power."""
    field = shapely.box(0, 0, 30, 40)
    pond = shapely.box(26, 18, 28, 22)
    details = {
        "product": "Urea",
        "authorisation": "A 1",
        "operator": INJECTION_TEXT,
        "customer": "=1+1",
        "crop_code": "ZEAMX",
        "place": INJECTION_TEXT,
        "product_per_l": 20,
    }
    job = make_job(field.difference(pond), field_wkt=field.wkt, name=INJECTION_TEXT, details=details)
    directory = create_job_directory(path, job)

    first = JournalBuilder()
    first.add_lane(6, [Reason.CROP] * 15 + [Reason.NOT_CROP] * 5, lambda index: 1.1)
    first.add_lane(10, [Reason.CROP] * 20, lambda index: 1.1, confirmed=False)
    first.add_lane(13, [Reason.CROP] * 10 + [events.DRY] * 10, lambda index: 1.1)
    first.write_journal(directory, make_boom_rig(NOZZLE_COUNT), 1.8e9)

    second = JournalBuilder()
    second.add_lane(17, [Reason.CROP] * 4, truncated=True)
    second.write_journal(directory, make_boom_rig(NOZZLE_COUNT), 1.8e9 + 3600, control_ended=False)
    return directory


def load_core_coverage(directory):
    """Return the coverage that a new core receives."""
    store = CoverageStore(directory, make_boom_rig(), dry_run=True)
    coverage = CoverageMap()

    def receive_event(event):
        if isinstance(event, events.CoverageTile):
            coverage.add_tile(event)
        return True

    store.start_sortie("flight-2.mcap")
    store.send_coverage(receive_event)
    return coverage
