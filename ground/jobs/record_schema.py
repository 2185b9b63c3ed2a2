"""The types of `record.json`, and of the applied figures in `summary.json`. The keys are the file format.

None means that a value is unknown.
"""

from typing_extensions import TypedDict


class AppliedAmounts(TypedDict):
    """What was applied on one basis. `product` is in the job's `product_unit`."""

    area_m2: float | None
    volume_l: float | None
    dose_l_ha: float | None
    product: float | None


class StripMetrics(TypedDict):
    """Sums over strips, which do not depend on the map's cell size."""

    commanded: AppliedAmounts
    confirmed: AppliedAmounts
    measured: AppliedAmounts
    overlap_m2: float
    dry_m2: float
    dry_l: float | None
    uncertain_m2: float
    uncertain_l: float | None
    uncommanded_m2: float
    uncommanded_l: float | None
    uncommanded_s: float
    unlocated_s: float
    retracted_m2: float
    retracted_l: float | None
    unplaced_l: float | None


class MapMetrics(TypedDict):
    """Areas that are counted in cells of side `pitch_m`."""

    missed_m2: float
    missed_m2_by_reason: dict[str, float]
    narrow_gaps_m2: float | None
    small_targets_m2: float
    margin_m2: float
    margin_m: float | None
    sprayed_outside_m2: float | None
    treated_outside_present_boundary_m2: float | None
    pitch_m: float


class AppliedMetrics(StripMetrics, MapMetrics):
    pass


class ChemicalSaving(TypedDict):
    share: float | None
    volume_l: float | None
    spared_m2: float
    blanket_m2: float
    blanket_l_ha: float | None
    basis: str


class SprayPeriod(TypedDict):
    start_utc: str | None
    end_utc: str | None


class ProductAmount(TypedDict):
    """One product of the tank mix, in `unit`. The rates are the commanded quantity over the treated area."""

    name: str
    authorisation: str | None
    unit: str
    commanded: float | None
    confirmed: float | None
    measured: float | None
    per_ha: float | None
    per_ac: float | None


class UsAmounts(TypedDict):
    area_ac: float | None
    volume_gal: float | None
    dose_gal_ac: float | None


class ConditionsSummary(TypedDict):
    """Means and maxima while spraying. `wind_source` is "autopilot", "operator" or "autopilot and operator"."""

    height_m: float
    max_height_m: float
    speed_m_s: float
    max_speed_m_s: float
    wind_m_s: float
    max_wind_m_s: float
    wind_from_deg: int | None
    wind_source: str


class SensitiveAreaDistance(TypedDict):
    """From a pass's swath to the nearest point of the area."""

    name: str
    distance_m: float
    bearing_deg: int


class PassEntry(ConditionsSummary):
    number: int
    start_utc: str | None
    duration_s: float
    course_deg: int
    sensitive_areas: list[SensitiveAreaDistance]


class ApplicationSummary(TypedDict):
    """What a sortie and the total both have, besides their metrics."""

    start_local: str | None
    end_local: str | None
    conditions: ConditionsSummary | None
    product_amounts: list[ProductAmount]
    us_units: dict[str, UsAmounts]  # by basis


class JobTotals(SprayPeriod, AppliedMetrics, ApplicationSummary):
    reentry_from_local: str | None
    harvest_from_local: str | None


class SensitiveAreaDescription(TypedDict):
    name: str
    downwind_buffer_m: float


class RateDescription(TypedDict):
    max_l_ha: float
    l_ha: float | None
    by_grade: dict[str, float]
    prescription: str | None
    max_gal_ac: float
    gal_ac: float | None


class ProductDescription(TypedDict):
    name: str
    authorisation: str | None
    per_l: float | None
    unit: str


class DetailsDescription(TypedDict):
    """The settings under a job's `record`."""

    product: str | None
    authorisation: str | None
    product_per_l: float | None
    product_unit: str | None
    operator: str | None
    customer: str | None
    crop_code: str | None
    place: str | None
    products: list[ProductDescription] | None
    growth_stage: str | None
    parcel_id: str | None
    target_pest: str | None
    certificate: str | None
    operator_address: str | None
    customer_address: str | None
    aircraft: str | None
    type_of_use: str | None
    reentry_interval_h: float | None
    preharvest_interval_days: float | None
    remarks: str | None
    pilot_qualified_on: str | None
    noncertified_applicators: str | None
    time_zone: str | None


class JobDescription(DetailsDescription):
    job: str
    job_sha256: str
    latitude_deg: float
    longitude_deg: float
    field_m2: float
    allowed_m2: float
    spray: str | None
    rate: RateDescription | None
    sensitive_areas: list[SensitiveAreaDescription]


class SortieEntry(SprayPeriod, StripMetrics, ApplicationSummary):
    sortie: str
    flight_record: str | None
    job_sha256: str | None
    as_job_now_stands: bool
    flown_with: JobDescription
    is_revision_known: bool
    whole: bool
    sprayed: bool
    margin_allowed_for_drift: bool
    alarm_count: int
    details_added_later: list[str]
    passes: list[PassEntry]


class AlarmDescription(TypedDict):
    reason: str
    source: str
    utc: str | None
    latitude_deg: float | None
    longitude_deg: float | None


class SortieAlarm(AlarmDescription):
    sortie: str


class RetractionEntry(TypedDict):
    retraction: str
    created_utc: str
    reason: str
    sorties: list[str]
    from_utc: str | None
    to_utc: str | None
    area_wkt: str | None
    area_m2: float
    uncommanded_m2: float
    volume_l: float | None


class ApplicationRecord(JobDescription):
    """A detail of the job is None here if the sorties that sprayed differ in it."""

    version: int
    sprayline: str
    units: str
    total: JobTotals
    sorties: list[SortieEntry]
    saving: ChemicalSaving
    amended: bool
    alarms: list[SortieAlarm]
    retractions: list[RetractionEntry]
    missing_sorties: list[str]
    warnings: list[str]
