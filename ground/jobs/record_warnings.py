"""The warnings of an application record and of a flight report: what to know before relying on their figures."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence

from edge.config.job import JobDetails
from edge.core.reasons import Reason
from ground.jobs.job_description import TANK_CONTENT_NAMES
from ground.jobs.record_schema import AlarmDescription, ApplicationRecord, AppliedMetrics, SortieEntry

# The keys of `JobDescription` that an amendment must not change for earlier sorties.
FLOWN_DETAIL_NAMES = (*JobDetails.model_fields, "spray", "rate")
REQUIRED_DETAIL_NAMES = "product", "authorisation", "operator", "customer", "crop_code"
METER_TOLERANCE = 0.1
MIN_REPORTED_VOLUME_L = 0.02
UNCONFIRMED_TOLERANCE = 0.02  # the fraction of the area that report latency alone can leave unconfirmed
MAX_LISTED_SORTIES = 3


def group_sorties_by_detail(sorties: Sequence[SortieEntry], name: str) -> dict[str, list[str]]:
    """Return the IDs of the sorties that sprayed, by the JSON of the value of `name` that they were flown with."""
    groups: dict[str, list[str]] = {}
    for sortie in sorties:
        if sortie["sprayed"]:
            details: Mapping[str, object] = sortie["flown_with"]
            groups.setdefault(json.dumps(details[name], ensure_ascii=False), []).append(sortie["sortie"])
    return groups


def collect_record_warnings(record: ApplicationRecord) -> Iterator[str]:
    total = record["total"]
    yield from _collect_sortie_warnings(record["sorties"])
    yield from _collect_detail_warnings(record)
    if record["missing_sorties"]:
        sorties = _format_sorties(record["missing_sorties"])
        yield f"The journal is missing for {sorties}. What it sprayed is not in this record."
    for retraction in record["retractions"]:
        yield (
            f"{retraction['area_m2']:,.1f} m² of {_format_sorties(retraction['sorties'])} was retracted at "
            f"{retraction['created_utc']}, and is not counted as treated. Reason: {retraction['reason']}"
        )
    outside_amended_m2 = total["treated_outside_present_boundary_m2"] or 0
    if outside_amended_m2 > (total["sprayed_outside_m2"] or 0):
        yield f"{outside_amended_m2:,.1f} m² of treated ground is outside the amended job."
    if buffer_m2 := total["missed_m2_by_reason"].get(Reason.DOWNWIND_BUFFER):
        yield f"{buffer_m2:,.0f} m² was left in a downwind buffer. It is still to be sprayed, in another wind."
    yield from collect_alarm_warnings(record["alarms"])
    yield from collect_uncommanded_flow_warnings(total)
    if total["uncertain_m2"]:
        yield (
            f"Recording stopped while spraying was possible: {total['uncertain_m2']:,.1f} m² may have been sprayed, "
            "and is not counted as treated."
        )
    yield from collect_flow_warnings(total)
    yield from collect_outside_warnings(total)


def _collect_sortie_warnings(sorties: Sequence[SortieEntry]) -> Iterator[str]:
    spraying = [sortie for sortie in sorties if sortie["sprayed"]]
    sorties_by_message = {
        "The job was amended after {} began. Each sortie retains the boundary, rates and names it was flown with.": [
            sortie for sortie in sorties if sortie["is_revision_known"] and not sortie["as_job_now_stands"]
        ],
        "The job was amended after {} began, and the earlier revision is lost. The present one is assumed.": [
            sortie for sortie in sorties if not sortie["is_revision_known"]
        ],
        "The margins of {} did not allow for drift, so the area sprayed outside the job may be larger.": [
            sortie for sortie in spraying if not sortie["margin_allowed_for_drift"]
        ],
        "The autopilot reported no GPS time in {}, so its times are unknown.": [
            sortie for sortie in spraying if not sortie["start_utc"]
        ],
        "The rig has no flow_l_min in {}, so dose and volume are unknown.": [
            sortie for sortie in spraying if sortie["commanded"]["volume_l"] is None
        ],
    }
    for message, matches in sorties_by_message.items():
        if matches:
            yield message.format(_format_sorties([sortie["sortie"] for sortie in matches]))
    if not spraying:
        yield "Nothing was sprayed."


def _collect_detail_warnings(record: ApplicationRecord) -> Iterator[str]:
    differing_names = []
    for name in FLOWN_DETAIL_NAMES:
        groups = group_sorties_by_detail(record["sorties"], name)
        if len(groups) > 1:
            differing_names.append(name)
            if name == "products" and set(differing_names[:-1]) & set(TANK_CONTENT_NAMES):
                continue  # already reported
            values = [
                f"{'not stated' if value == 'null' else value} in {_format_sorties(sortie_ids)}"
                for value, sortie_ids in groups.items()
            ]
            yield f"The sorties differ in {name.replace('_', ' ')}: {'; '.join(values)}."
    added_names = {name: None for sortie in record["sorties"] for name in sortie["details_added_later"]}
    if added_names:
        yield f"Stated after flying: {', '.join(added_names).replace('_', ' ')}."
    missing_names = [name for name in REQUIRED_DETAIL_NAMES if not record.get(name) and name not in differing_names]
    if missing_names:
        yield f"The job does not state: {', '.join(missing_names).replace('_', ' ')}."


def _format_sorties(sortie_ids: Sequence[str]) -> str:
    if len(sortie_ids) > MAX_LISTED_SORTIES:
        return f"{len(sortie_ids)} sorties ({sortie_ids[0]} to {sortie_ids[-1]})"
    return ("sorties " if len(sortie_ids) > 1 else "sortie ") + ", ".join(sortie_ids)


def collect_flow_warnings(total: AppliedMetrics) -> Iterator[str]:
    """Yield the disagreements of the output reports and the flow meter with the commands."""
    if total["dry_m2"]:
        yield f"The meter showed no flow over {total['dry_m2']:,.1f} m². That pass is not counted as a dose."
    commanded_m2 = total["commanded"]["area_m2"] or 0
    confirmed_m2 = total["confirmed"]["area_m2"]
    unconfirmed_m2 = 0 if confirmed_m2 is None else commanded_m2 - confirmed_m2
    if unconfirmed_m2 > 1 + UNCONFIRMED_TOLERANCE * commanded_m2:
        yield f"The autopilot did not report the outputs open over {unconfirmed_m2:,.1f} m² of the treated area."
    commanded_l = total["commanded"]["volume_l"]
    counted_l = total["measured"]["volume_l"]
    if commanded_l and counted_l is not None:
        tolerance_l = METER_TOLERANCE * commanded_l + MIN_REPORTED_VOLUME_L
        excluded_l = (total["uncommanded_l"] or 0) + (total["retracted_l"] or 0)
        if not -tolerance_l <= counted_l - commanded_l <= tolerance_l + excluded_l:
            yield f"The meter counted {counted_l:.2f} L where {commanded_l:.2f} L was commanded."
    if (total["unplaced_l"] or 0) > MIN_REPORTED_VOLUME_L:
        yield f"The meter counted {total['unplaced_l']:.2f} L while no nozzle was open. It is on no map."


def collect_alarm_warnings(alarms: Iterable[AlarmDescription]) -> Iterator[str]:
    for (reason, source), count in Counter((alarm["reason"], alarm["source"]) for alarm in alarms).items():
        yield f"Alarm: {reason} ({source}){f', {count} times' if count > 1 else ''}."


def collect_uncommanded_flow_warnings(total: AppliedMetrics) -> Iterator[str]:
    if total["uncommanded_s"]:
        volume = f", up to {total['uncommanded_l']:.2f} L" if total["uncommanded_l"] else ""
        yield (
            f"An output was reported open for {total['uncommanded_s']:,.1f} s while it was commanded closed: "
            f"{total['uncommanded_m2']:,.1f} m²{volume}. The dose on that ground is unknown."
        )
    if total["unlocated_s"]:
        yield (
            f"The position was unknown for {total['unlocated_s']:,.1f} s of the uncommanded flow. "
            "The map joins the known positions with straight lines."
        )


def collect_outside_warnings(total: AppliedMetrics) -> Iterator[str]:
    if total["sprayed_outside_m2"]:
        yield f"{total['sprayed_outside_m2']:,.1f} m² was sprayed outside the ground that the job allows."
