"""A job as stored on the aircraft. Field names are the keys of job.json.

Positions are metres east (x) and north (y) of its origin.
"""

import base64
from typing import Annotated, Literal

import cv2
import numpy as np
from pydantic import Field, model_validator

from calibration.geometry.geodesy import LocalFrame
from edge.common.config_model import LOWERCASE, ConfigModel

JOB_FORMAT_VERSION = 2
MAX_PRODUCT_COUNT = 12
RateLHa = Annotated[float, Field(ge=0, le=5000)]
ShortText = Annotated[str, Field(max_length=200)]
SprayTarget = Annotated[Literal["crop", "everywhere"], LOWERCASE]
LongText = Annotated[str, Field(max_length=2000)]
BufferDistance = Annotated[float, Field(ge=0, le=1000)]
ProductUnit = Annotated[Literal["ml", "g", "l", "kg", "floz", "pt", "qt", "gal", "oz", "lb"], LOWERCASE]
UnitSystem = Annotated[Literal["metric", "us"], LOWERCASE]


class Product(ConfigModel):
    """One product of a tank mix. `per_l` is its quantity, in `unit`, in each litre of the mix."""

    name: ShortText
    authorisation: ShortText | None = None
    per_l: float | None = Field(default=None, gt=0)
    unit: ProductUnit = "ml"


class JobDetails(ConfigModel):
    """The product and the parties, for the application record."""

    product: ShortText | None = None
    authorisation: ShortText | None = None
    product_per_l: float | None = Field(default=None, gt=0)
    product_unit: ProductUnit = "ml"
    operator: ShortText | None = None
    customer: ShortText | None = None
    crop_code: ShortText | None = None
    place: ShortText | None = None
    products: tuple[Product, ...] = Field(default=(), max_length=MAX_PRODUCT_COUNT)
    growth_stage: ShortText | None = None
    parcel_id: ShortText | None = None
    target_pest: ShortText | None = None
    certificate: ShortText | None = None
    operator_address: ShortText | None = None
    customer_address: ShortText | None = None
    aircraft: ShortText | None = None
    type_of_use: ShortText | None = None
    reentry_interval_h: float | None = Field(default=None, ge=0, le=10_000)
    preharvest_interval_days: float | None = Field(default=None, ge=0, le=1000)
    remarks: LongText | None = None
    pilot_qualified_on: ShortText | None = None
    noncertified_applicators: ShortText | None = None
    time_zone: ShortText | None = None

    @model_validator(mode="after")
    def _validate_products(self) -> "JobDetails":
        if self.products and (self.product or self.authorisation or self.product_per_l):
            raise ValueError("products lists the whole tank mix, so remove product, authorisation and product_per_l")
        names = [product.name.casefold() for product in self.products]
        if len(set(names)) < len(names):
            raise ValueError("products lists one name twice")
        return self

    @property
    def tank_mix(self) -> tuple[Product, ...]:
        """`products`, or the single `product` as a mix of one. Its name is empty if only its amount is set."""
        if self.products or not (self.product or self.authorisation or self.product_per_l):
            return self.products
        product = Product(
            name=self.product or "", authorisation=self.authorisation, per_l=self.product_per_l, unit=self.product_unit
        )
        return (product,)


class Exclusion(ConfigModel):
    """A polygon, line or point that is not sprayed within `buffer_m`, nor flown over unless `overfly` is set."""

    wkt: str
    buffer_m: BufferDistance = 0
    overfly: bool = False


class SensitiveArea(ConfigModel):
    """No liquid may land within `downwind_buffer_m` of `wkt` while the wind may blow towards it."""

    name: str
    wkt: str
    downwind_buffer_m: BufferDistance


class RateMap(ConfigModel):
    """A prescription as a north-up image, whose grey levels index `l_ha`."""

    about: str
    north_m: float
    west_m: float
    pitch_m: float = Field(gt=0)
    l_ha: tuple[RateLHa, ...] = Field(min_length=1, max_length=256)
    png: str

    def decode_levels(self) -> np.ndarray:
        """Decode `png` into a uint8 array of indices into `l_ha`."""
        image = cv2.imdecode(np.frombuffer(base64.b64decode(self.png), np.uint8), cv2.IMREAD_GRAYSCALE)
        if image is None or image.max() >= len(self.l_ha):
            raise ValueError("its prescription is damaged")
        return image


class ApplicationRate(ConfigModel):
    max_l_ha: RateLHa
    l_ha: RateLHa | None = None  # the fixed rate, or with `by_grade` the base rate
    by_grade: dict[str, RateLHa] = Field(default_factory=dict)
    prescription: RateMap | None = None

    @property
    def rates_l_ha(self) -> list[float]:
        """Every non-zero rate that the job can specify."""
        rates = self.prescription.l_ha if self.prescription else (self.l_ha or 0, *self.by_grade.values())
        return [rate for rate in rates if rate]


class Job(ConfigModel):
    # The hash omits defaults, so changing any default in this module would invalidate stored jobs.
    version: int = Field(default=1, ge=1, le=JOB_FORMAT_VERSION)
    name: str
    origin_deg: tuple[float, float]
    field_wkt: str
    allowed_wkt: str  # the field, less exclusions and buffers
    spray: SprayTarget = "crop"
    dose: ApplicationRate | None = None
    details: JobDetails = JobDetails()
    exclusions: tuple[Exclusion, ...] = ()  # including the field's holes; version 1 has only `allowed_wkt`
    sensitive_areas: tuple[SensitiveArea, ...] = ()
    units: UnitSystem = "metric"  # of the printed output and the pages

    @property
    def origin(self) -> LocalFrame:
        return LocalFrame(*self.origin_deg)
