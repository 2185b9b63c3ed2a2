"""A job's coverage in flight: sends the earlier sorties' coverage to each new core, and journals what it sprays."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from edge.config.rig import Rig
from edge.core.events import (
    IDLE_NOZZLE_STATE,
    UNCOMMANDED,
    Alarm,
    CoverageCheckpoint,
    CoverageEvent,
    CoverageLoaded,
    CoverageTile,
    Event,
    SwathSegment,
)
from edge.job.coverage_snapshot import CoverageSnapshot
from edge.job.directory import JobDirectory
from edge.job.journal_writer import JournalWriter
from edge.recording.schema import ControlStep

MAX_BYTES_PER_SEND = 1 << 16  # a step, with all of its events, must fit in one message to the recorder
TILE_OVERHEAD_BYTES = 256
MAX_UNWRITTEN_FAULT_COUNT = 10_000


class CoverageStore:
    """In a dry run the core receives the earlier coverage, and nothing but uncommanded flow is journalled.

    `feed_watchdog` is called regularly while journals are loaded, which can take many seconds.
    """

    def __init__(
        self, directory: JobDirectory, rig: Rig, dry_run: bool = False, feed_watchdog: Callable[[], None] = lambda: None
    ) -> None:
        if not dry_run:
            directory.validate_writable()
        self.directory = directory
        self._rig = rig
        self._dry_run = dry_run
        self._snapshot = CoverageSnapshot(directory)
        self._pending_events: deque[Event] = deque()
        self._record_name: str | None = None  # None between sorties
        self._journal: JournalWriter | None = None
        # The alarms and uncommanded strips of steps that had no journal, such as while the disk was full.
        self._unwritten_faults: deque[SwathSegment | Alarm] = deque(maxlen=MAX_UNWRITTEN_FAULT_COUNT)
        self._load_journals(feed_watchdog)

    @property
    def has_unsent_coverage(self) -> bool:
        return bool(self._pending_events)

    def start_sortie(self, record_name: str, feed_watchdog: Callable[[], None] = lambda: None) -> None:
        """Start the sortie of a new core, which implies that the previous core has ended."""
        self.end_sortie(control_ended=True)
        self._load_journals(feed_watchdog)
        tiles = self._snapshot.list_tiles()
        self._pending_events = deque([*tiles, CoverageLoaded(len(tiles))])
        self._record_name = record_name
        if not self._dry_run:
            self._open_journal(record_name)

    def send_coverage(self, send_event: Callable[[Event], bool]) -> None:
        """Send the next part of the coverage to the core. `send_event` returns False if the channel is full."""
        sent_bytes = 0
        while self._pending_events and sent_bytes < MAX_BYTES_PER_SEND and send_event(self._pending_events[0]):
            event = self._pending_events.popleft()
            if isinstance(event, CoverageTile):
                sent_bytes += len(event.packed) + TILE_OVERHEAD_BYTES

    def write_step(self, step: ControlStep) -> None:
        if self._dry_run:
            step = self._filter_dry_run_step(step)
        if self._journal:
            self._journal.write_step(step)
            return
        for entry in step.decision.coverage_events:
            if isinstance(entry, Alarm) or (isinstance(entry, SwathSegment) and entry.state == UNCOMMANDED):
                self._unwritten_faults.append(entry)

    def _open_journal(self, record_name: str) -> None:
        self._journal = JournalWriter(self.directory, self._rig, record_name)
        if self._unwritten_faults:
            self._journal.write_entries(self._unwritten_faults)
            self._journal.sync_to_disk()
            self._unwritten_faults.clear()

    def sync_journal(self) -> None:
        if self._journal:
            self._journal.sync_to_disk()

    def end_sortie(self, control_ended: bool) -> None:
        journal = self._journal
        self._journal = None  # first, because closing can fail
        self._record_name = None
        self._pending_events.clear()
        if journal:
            journal.close(control_ended)

    def _load_journals(self, feed_watchdog: Callable[[], None]) -> None:
        self.directory.validate_journals_present()
        self._snapshot.update_from_journals(feed_watchdog)
        if not self._dry_run:
            self._snapshot.save_file()

    def _filter_dry_run_step(self, step: ControlStep) -> ControlStep:
        """Return `step` without its simulated strips. The first uncommanded strip opens a journal."""
        entries = step.decision.coverage_events
        has_flow = any(isinstance(entry, SwathSegment) and entry.state == UNCOMMANDED for entry in entries)
        if has_flow and not self._journal and self._record_name is not None and self.directory.is_writable():
            self._open_journal(self._record_name)
        if not (self._journal and entries):
            return step
        return replace(step, decision=replace(step.decision, coverage_events=tuple(_remove_simulated_entries(entries))))


def _remove_simulated_entries(entries: Iterable[CoverageEvent]) -> Iterator[CoverageEvent]:
    """Yield what is real in a dry run: alarms, uncommanded strips, and marks of the nozzles that are stuck open."""
    for entry in entries:
        if isinstance(entry, CoverageCheckpoint):
            states = [
                state if entry.uncommanded_mask >> index & 1 else IDLE_NOZZLE_STATE
                for index, state in enumerate(entry.nozzle_states)
            ]
            yield replace(entry, nozzle_states=tuple(states) if entry.uncommanded_mask else ())
        elif not isinstance(entry, SwathSegment) or entry.state == UNCOMMANDED:
            yield entry
