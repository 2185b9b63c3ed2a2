"""Whole jobs in simulation, and their journals after truncation, corruption and amendment."""

import shutil
from typing import Any, NamedTuple

import numpy as np
import pytest
import rasterio
import shapely
import yaml

from edge.common.errors import InputError
from edge.core.events import SwathSegment
from edge.job.directory import JobDirectory
from edge.job.journal_reader import JournalReader
from ground.geo.feature import Feature
from ground.geo.geojson import write_geojson
from ground.jobs.coverage_status import load_coverage_status
from ground.jobs.prepare import prepare_job
from ground.reports.job_export import write_records
from sim.scenarios.evaluation import evaluate_deposition, simulate_job
from sim.scenarios.scenario import BOOM_PRESETS, make_scenario, to_lon_lat, write_job
from sim.scenarios.sortie import SimulatedEnvironment
from tests.support.job_specs import write_job_spec


class SimulatedJob(NamedTuple):
    scenario: Any
    directory: JobDirectory
    world: SimulatedEnvironment
    endings: list[str]


@pytest.fixture(scope="module", params=[0, 1], ids=["metered", "unmetered"])
def simulated_job(request, tmp_path_factory):
    scenario = make_scenario(request.param, BOOM_PRESETS["wide"])
    directory = write_job(scenario, tmp_path_factory.mktemp("job"))
    return SimulatedJob(scenario, directory, *simulate_job(scenario, directory))


@pytest.fixture
def job_copy(simulated_job, tmp_path):
    return JobDirectory(shutil.copytree(simulated_job.directory.path, tmp_path / "copy"))


def read_strips(directory, journal_paths, state):
    entries = (entry for path in journal_paths for entry in JournalReader(path, directory))
    return [entry for entry in entries if isinstance(entry, SwathSegment) and entry.state == state]


def locate_first_strip_deg(directory):
    strip = read_strips(directory, directory.list_journals()[:1], "crop")[0]
    return directory.job.origin.to_lat_lon_deg(strip.end_m)


@pytest.mark.fault_row(24)
def test_job_completes_across_a_killed_process_and_an_empty_tank(simulated_job):
    scenario, directory, world, endings = simulated_job
    is_metered = bool(scenario.rig.tank.meter)
    outcome = evaluate_deposition(scenario, world, endings)
    assert endings == ["killed", "no flow" if is_metered else "tank empty", "finished"]
    assert outcome.outside_droplet_count == 0
    assert outcome.double_sprayed_fraction < 0.02
    assert outcome.treated_fraction > 0.75
    assert outcome.within_tolerance_fraction > (0.9 if abs(scenario.wind_m_s) < 3 else 0.85)
    commanded_l, dry_l, uncertain_l = (
        sum(strip.volume_l for strip in read_strips(directory, directory.list_journals(), state))
        for state in ("crop", "dry", "uncertain")
    )
    assert commanded_l - dry_l + uncertain_l == pytest.approx(world.hydraulics.dispensed_l, rel=0.025)
    assert uncertain_l > 0
    assert (dry_l > 0) == is_metered


def test_truncation_at_any_offset_loses_no_sprayed_ground(job_copy):
    """Control sprays for at most 1.5 s without a sync, so the uncertain tail must cover that interval."""
    journal_path, *later_paths = job_copy.list_journals()
    content = journal_path.read_bytes()
    sprayed_strips = read_strips(job_copy, [journal_path], "crop")
    for path in (*later_paths, job_copy.path / "sorties.txt"):
        path.unlink()
    for offset in np.random.default_rng(0).integers(len(content) // 3, len(content), 4):
        journal_path.write_bytes(content[:offset] + b"\0" * 99)
        status = load_coverage_status(job_copy)
        reader = JournalReader(journal_path, job_copy)
        list(reader)
        _, cells = status.grid.find_swath_cells(
            [strip for strip in sprayed_strips if strip.end_s < reader.last_mark.at_s + 1.5]
        )
        lost_mask = (status.passes <= 0) & ~status.compute_untreated_mask("uncertain")
        assert lost_mask.ravel()[cells].sum() * status.grid.cell_size_m**2 < 3


def test_journal_of_a_distant_field_is_rejected(job_copy, tmp_path):
    prepare_job(write_job_spec(tmp_path, field=shapely.box(6000, 0, 6100, 60)), tmp_path / "other", overwrite=False)
    shutil.copytree(job_copy.path / "sorties", tmp_path / "other" / "sorties")
    with pytest.raises(InputError, match="another field"):
        load_coverage_status(JobDirectory(tmp_path / "other"))


@pytest.mark.parametrize("line_count", [None, 60], ids=["complete", "truncated"])
def test_corrupt_line_within_a_journal_is_rejected(job_copy, line_count):
    journal_path = job_copy.list_journals()[0]
    lines = journal_path.read_bytes().splitlines(keepends=True)
    journal_path.write_bytes(b"".join([*lines[:40], b"[1, 2\n", *lines[41:line_count]]))
    with pytest.raises(InputError, match="line 41"):
        load_coverage_status(job_copy)


def test_amendment_retains_coverage_and_rejects_another_product(simulated_job, tmp_path):
    input_directory = shutil.copytree(simulated_job.directory.path.parent, tmp_path / "inputs")
    job_path = input_directory / "job"
    spec_path = input_directory / "job.yaml"
    expected_deg = locate_first_strip_deg(JobDirectory(job_path))
    extended_field = simulated_job.scenario.field | shapely.box(0, 0, 300, 20)
    write_geojson(input_directory / "field.geojson", [Feature(to_lon_lat(extended_field))])
    (job_path / "job.json").write_text("corrupt")

    prepare_job(spec_path, job_path, overwrite=True)
    assert JobDirectory(job_path).job.origin_deg != simulated_job.directory.job.origin_deg
    assert locate_first_strip_deg(JobDirectory(job_path)) == pytest.approx(expected_deg, abs=1e-8)
    assert (job_path / "job.json.backup-1").read_text() == "corrupt"

    spec_path.write_text(yaml.safe_dump({**yaml.safe_load(spec_path.read_text()), "record": {"product": "Urea"}}))
    with pytest.raises(InputError, match="another product"):
        prepare_job(spec_path, job_path, overwrite=True)


def test_record_agrees_with_the_simulated_hydraulics(tmp_path):
    scenario = make_scenario(4, BOOM_PRESETS["narrow"], (70, 40))
    directory = write_job(scenario, tmp_path)
    world, endings = simulate_job(scenario, directory)
    total = write_records(directory, tmp_path / "out", overwrite=False)["total"]
    commanded_l = total["commanded"]["volume_l"]
    measured_l = total["measured"]["volume_l"]
    assert endings[0] == "killed"
    assert 0 < world.hydraulics.dispensed_l - measured_l < 2 * total["uncertain_l"]
    assert commanded_l * world.hydraulics.flow_scale == pytest.approx(measured_l, rel=0.03)
    assert total["dry_m2"] > 0
    assert 2 < total["margin_m"] < 4
    assert total["sprayed_outside_m2"] == 0
    with rasterio.open(tmp_path / "out/as-applied.tif") as raster:
        mapped_l = np.nansum(raster.read([1, 3]), axis=(1, 2)) * total["pitch_m"] ** 2 / 1e4
    assert mapped_l == pytest.approx([commanded_l, measured_l], rel=0.01)
