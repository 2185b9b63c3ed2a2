"""The cached coverage always equals that of the journals."""

import os
import shutil

import numpy as np
import pytest
import shapely

from edge.common.errors import InputError
from edge.core import events
from edge.core.reasons import Reason
from edge.job import coverage_snapshot
from edge.job.coverage_snapshot import SNAPSHOT_FILE_NAME
from edge.job.coverage_store import CoverageStore
from edge.job.directory import JobDirectory, save_job
from ground.jobs.retract import CoverageSelection, retract_coverage
from tests.support.core_harness import HOME, make_boom_rig, make_job
from tests.support.journals import JournalBuilder, create_job_directory, load_core_coverage

RIG = make_boom_rig(8)


def spray_lane(directory, east_m, state=Reason.CROP):
    builder = JournalBuilder()
    builder.add_lane(east_m, [state] * 3)
    builder.write_journal(directory, RIG, 1.8e9)


def list_sprayed_lanes(path):
    lanes_m = np.array([10, 20, 30])
    return lanes_m[load_core_coverage(JobDirectory(path)).is_sprayed(3 + 1j * lanes_m)].tolist()


@pytest.fixture
def directory(tmp_path):
    """A job with one lane, which its snapshot holds."""
    directory = create_job_directory(tmp_path / "job", make_job(shapely.box(0, 0, 40, 40)))
    spray_lane(directory, 10)
    CoverageStore(directory, RIG)
    return directory


def test_cached_journals_are_not_parsed_even_in_a_copy(directory, tmp_path, monkeypatch):
    copy_path = shutil.copytree(directory.path, tmp_path / "copy")
    monkeypatch.delattr(coverage_snapshot, "JournalReader")
    assert list_sprayed_lanes(directory.path) == list_sprayed_lanes(copy_path) == [10]


def test_later_journals_are_added_and_a_dry_pass_removes_nothing(directory):
    spray_lane(directory, 20)
    spray_lane(directory, 10, events.DRY)
    spray_lane(directory, 30, events.DRY)
    assert list_sprayed_lanes(directory.path) == [10, 20]


def test_a_journal_that_changed_with_the_same_size_and_time_is_read_again(directory):
    (path,) = directory.list_journals()
    status = path.stat()
    path.write_text(path.read_text().replace(",10.25,", ",20.25,"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert 20 in list_sprayed_lanes(directory.path)


def test_a_journal_that_became_corrupt_is_rejected(directory):
    (path,) = directory.list_journals()
    path.write_text(path.read_text().replace('["crop"', "[crop", 1))
    with pytest.raises(InputError, match="corrupt"):
        list_sprayed_lanes(directory.path)


def test_a_damaged_snapshot_is_ignored(directory):
    path = directory.path / SNAPSHOT_FILE_NAME
    content = path.read_bytes()
    for index in range(0, len(content), 41):
        for damaged in (content[:index], content[:index] + bytes([content[index] ^ 129]) + content[index + 1 :]):
            path.write_bytes(damaged)
            assert list_sprayed_lanes(directory.path) == [10]


def test_a_retraction_invalidates_the_snapshot(directory):
    retract_coverage(directory, CoverageSelection(sorties=["1"]), "Blocked filter")
    assert list_sprayed_lanes(directory.path) == []


def test_an_amendment_that_moves_the_origin_invalidates_the_snapshot(directory):
    save_job(directory.path, directory.job.model_copy(update={"origin_deg": HOME.to_lat_lon_deg(-10j)}))
    assert list_sprayed_lanes(directory.path) == [20]
