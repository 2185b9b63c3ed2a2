"""The ground that may have been sprayed after the last mark of a truncated journal or flight record.

Uncertain strips are never sprayed again, and never recorded as treated.
"""

from dataclasses import replace

from calibration.geometry.position import from_xy, to_xy
from edge.config.job import Job
from edge.core.events import UNCERTAIN, CoverageCheckpoint, SwathSegment
from edge.core.interlocks import RECORD_TIMEOUT_S
from edge.core.margins import Margins
from edge.core.swath_tracker import CHECKPOINT_INTERVAL_S


def estimate_uncertain_tail(
    mark: CoverageCheckpoint | None, ended_s: float | None, margins: Margins, job: Job | None
) -> list[SwathSegment]:
    """Extrapolate each nozzle from `mark`. `ended_s` is the time of control's last step, or None if it is unknown."""
    if mark is None or not mark.nozzle_states:
        return []
    unrecorded_s = CHECKPOINT_INTERVAL_S + RECORD_TIMEOUT_S if ended_s is None else ended_s - mark.at_s
    duration_s = unrecorded_s + margins.shutoff_delay_s
    stuck_strips = []  # these obey no geofence
    commanded_strips = []
    for index, (north_m, east_m, north_m_s, east_m_s, width_m, flow_l_min) in enumerate(mark.nozzle_states):
        if not width_m:
            continue
        strip = SwathSegment(
            nozzle_index=index,
            state=UNCERTAIN,
            start_s=mark.at_s,
            end_s=mark.at_s + duration_s,
            start_m=complex(north_m, east_m),
            end_m=complex(north_m + north_m_s * duration_s, east_m + east_m_s * duration_s),
            width_m=width_m,
            volume_l=flow_l_min * duration_s / 60,
            confirmed=False,
        )
        if mark.uncommanded_mask & (1 << index):
            stuck_strips.append(strip)
        else:
            commanded_strips.append(strip)
    if job and commanded_strips:
        commanded_strips = _clip_to_geofence(commanded_strips, job)
    return stuck_strips + commanded_strips


def _clip_to_geofence(strips: list[SwathSegment], job: Job) -> list[SwathSegment]:
    import shapely  # loaded only for a job

    half_width_m = max(strip.width_m for strip in strips) / 2
    allowed_area = shapely.from_wkt(job.allowed_wkt).buffer(-half_width_m)
    clipped_strips = []
    for strip in strips:
        centre_line = shapely.LineString([to_xy(strip.start_m), to_xy(strip.end_m)])
        for part in shapely.get_parts(centre_line & allowed_area):
            if part.length:
                litres = strip.volume_l * part.length / centre_line.length
                start_m = from_xy(*part.coords[0])
                end_m = from_xy(*part.coords[-1])
                clipped_strips.append(replace(strip, start_m=start_m, end_m=end_m, volume_l=litres))
    return clipped_strips
