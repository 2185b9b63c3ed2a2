"""A core harness that flies a job, and measurements of the swath segments that it emits."""

import shapely

from calibration.geometry.position import to_xy
from tests.support.core_harness import CoreHarness, make_boom_rig, make_job

WITHOUT_DROPLETS = {"droplets": None}
SPRAY_EVERYWHERE = {"spray": "everywhere"}


def make_job_harness(job=None, rig=None, **options):
    return CoreHarness(rig or make_boom_rig(), job=job or make_job(), height_m=3, **options)


def build_footprint(segment):
    """The polygon has east for x and north for y."""
    centre_line = shapely.LineString([to_xy(segment.start_m), to_xy(segment.end_m)])
    return centre_line.buffer(segment.width_m / 2, cap_style="flat")


def compute_dose_l_ha(segments):
    return (
        1e4 * sum(segment.volume_l for segment in segments) / sum(build_footprint(segment).area for segment in segments)
    )
