"""The schema of a job's YAML file. The field names are its keys, and file names are relative to its directory.

A setting in US units is converted into its metric counterpart as it is loaded, so only the metric ones are read.
"""

from collections.abc import Callable
from typing import Annotated, Any, ClassVar
from zoneinfo import available_timezones

from pydantic import BeforeValidator, Field, model_validator

from edge.common.config_model import ConfigModel
from edge.config.job import (
    MAX_PRODUCT_COUNT,
    BufferDistance,
    JobDetails,
    LongText,
    Product,
    RateLHa,
    ShortText,
    SprayTarget,
    UnitSystem,
)
from ground.jobs.units import US

MAX_SENSITIVE_FILE_COUNT = 16


def _expand_file_name(value: object) -> object:
    """A file name alone is shorthand for a section that has only `file`."""
    return {"file": value} if isinstance(value, str) else value


def _wrap_in_list(value: object) -> object:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


# The settings whose text may contain a `#`.
FREE_TEXT_KEYS = (
    "name",
    "boundary.name",
    "sensitive_areas.name",
    "rate.prescription.column",
    "record.products.name",
    "record.products.authorisation",
    *(
        f"record.{name}"
        for name, field in JobDetails.model_fields.items()
        if field.annotation in (ShortText | None, LongText | None)
    ),
)

FileShorthand = BeforeValidator(_expand_file_name)
OptionalList = BeforeValidator(_wrap_in_list)
BufferFeet = Annotated[float, Field(ge=0, le=3280)]
RateGalAc = Annotated[float, Field(ge=0, le=534)]
# By the name of a setting in US units: the name of the metric setting, and the factor that converts to it.
MetricSettings = dict[str, tuple[str, float]]


class UsUnitsModel(ConfigModel):
    METRIC_SETTINGS: ClassVar[MetricSettings] = {}

    @model_validator(mode="wrap")
    @classmethod
    def _convert_us_settings(cls, settings: Any, validate: Callable[[Any], Any]) -> Any:
        section = validate(settings)
        changes: dict[str, Any] = {}
        for us_name, (metric_name, factor) in cls.METRIC_SETTINGS.items():
            value = getattr(section, us_name)
            if value is None:
                continue
            if metric_name in section.model_fields_set:
                raise ValueError(f"{us_name} and {metric_name} are one setting in two units, so remove one")
            is_mapping = isinstance(value, dict)
            changes[metric_name] = {key: each * factor for key, each in value.items()} if is_mapping else value * factor
        section = section.model_copy(update=changes)
        section.validate_converted()
        return section

    def validate_converted(self) -> None:
        """Raise ValueError if the settings, all now in metric units, are inconsistent."""


class ExclusionFile(UsUnitsModel):
    METRIC_SETTINGS: ClassVar[MetricSettings] = {"buffer_ft": ("buffer_m", US.length.metric_size)}
    file: str
    buffer_m: BufferDistance = 0
    buffer_ft: BufferFeet | None = None
    overfly: bool = False


class BoundaryFile(ExclusionFile):
    """`overfly` applies to the field's holes, and to the exclusions in the same file."""

    name: str | None = None


class SensitiveAreaFile(ExclusionFile):
    METRIC_SETTINGS: ClassVar[MetricSettings] = ExclusionFile.METRIC_SETTINGS | {
        "downwind_buffer_ft": ("downwind_buffer_m", US.length.metric_size)
    }
    downwind_buffer_m: BufferDistance = 0
    downwind_buffer_ft: BufferFeet | None = None
    name: ShortText | None = None

    def validate_converted(self) -> None:
        if not self.downwind_buffer_m:
            raise ValueError("set downwind_buffer_m or downwind_buffer_ft to the label's buffer")


class PrescriptionFile(ConfigModel):
    file: str
    column: str | None = None
    unit: str | None = None


class RateSpec(UsUnitsModel):
    METRIC_SETTINGS: ClassVar[MetricSettings] = {
        "max_gal_ac": ("max_l_ha", US.rate.metric_size),
        "gal_ac": ("l_ha", US.rate.metric_size),
        "by_grade_gal_ac": ("by_grade", US.rate.metric_size),
    }
    max_l_ha: Annotated[RateLHa, Field(gt=0)] = 0
    l_ha: RateLHa | None = None
    by_grade: dict[str, RateLHa] = Field(default_factory=dict)
    max_gal_ac: Annotated[RateGalAc, Field(gt=0)] | None = None
    gal_ac: RateGalAc | None = None
    by_grade_gal_ac: dict[str, RateGalAc] | None = None
    prescription: Annotated[PrescriptionFile, FileShorthand] | None = None

    @property
    def uses_us_units(self) -> bool:
        return any(getattr(self, name) is not None for name in self.METRIC_SETTINGS)

    def validate_converted(self) -> None:
        if not self.max_l_ha:
            raise ValueError("max_l_ha is missing; set it, or max_gal_ac, to the label's maximum")
        if self.by_grade and self.by_grade_gal_ac is None and self.uses_us_units:
            raise ValueError("by_grade is in L/ha; beside rates in gal/ac, use by_grade_gal_ac")
        if self.prescription and (self.by_grade or self.l_ha is not None):
            raise ValueError("a prescription sets every rate, so remove l_ha, gal_ac and by_grade")
        if not self.prescription and self.l_ha is None:
            raise ValueError("set a prescription, l_ha or gal_ac; with by_grade, that is the base rate")
        if "unknown" in self.by_grade:
            raise ValueError("an unknown grade takes the base rate, so set that as l_ha")
        highest_l_ha = max([self.l_ha or 0, *self.by_grade.values()])
        if highest_l_ha > self.max_l_ha and self.max_gal_ac:
            highest = US.rate.format_value(highest_l_ha)
            raise ValueError(f"{highest} is above the label's max_gal_ac of {self.max_gal_ac:g}")
        if highest_l_ha > self.max_l_ha:
            raise ValueError(f"{highest_l_ha:g} L/ha is above the label's max_l_ha of {self.max_l_ha:g}")
        if not (highest_l_ha or self.prescription):
            raise ValueError("every rate is 0, so nothing would be sprayed")


class ProductSpec(UsUnitsModel, Product):
    METRIC_SETTINGS: ClassVar[MetricSettings] = {"per_gal": ("per_l", 1 / US.volume.metric_size)}
    per_gal: float | None = Field(default=None, gt=0)

    def validate_converted(self) -> None:
        if self.per_gal and "unit" not in self.model_fields_set:
            raise ValueError("per_gal needs a unit, such as floz or oz")


class DetailsSpec(JobDetails):
    products: Annotated[tuple[ProductSpec, ...], OptionalList] = Field(default=(), max_length=MAX_PRODUCT_COUNT)

    @model_validator(mode="after")
    def _validate_time_zone(self) -> "DetailsSpec":
        if self.time_zone and self.time_zone not in available_timezones():
            raise ValueError(f"time_zone is {self.time_zone!r}; use a name such as Europe/Berlin or America/Chicago")
        return self

    def build_details(self) -> JobDetails:
        return JobDetails.model_validate(self.model_dump(exclude={"products": {"__all__": {"per_gal"}}}))


class JobSpec(ConfigModel):
    version: int = Field(default=1, ge=1, le=1)
    name: ShortText | None = None
    boundary: Annotated[BoundaryFile, FileShorthand]
    exclusions: Annotated[tuple[Annotated[ExclusionFile, FileShorthand], ...], OptionalList] = ()
    sensitive_areas: Annotated[tuple[Annotated[SensitiveAreaFile, FileShorthand], ...], OptionalList] = Field(
        default=(), max_length=MAX_SENSITIVE_FILE_COUNT
    )
    spray: SprayTarget = "crop"
    rate: RateSpec | None = None
    units: UnitSystem | None = None
    record: DetailsSpec = DetailsSpec()

    @property
    def unit_system(self) -> UnitSystem:
        """`units`, or else that of the rates."""
        return self.units or ("us" if self.rate and self.rate.uses_us_units else "metric")
