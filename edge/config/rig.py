"""The rig's settings. Field names are the YAML keys. Offsets are forward, right and down from the autopilot."""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Discriminator,
    Field,
    PrivateAttr,
    Tag,
    model_serializer,
    model_validator,
)

from calibration.geometry.camera import Camera
from calibration.geometry.lens import Lens, build_lens, has_same_aspect_ratio, is_valid_lens
from edge.common.config_model import LOWERCASE, ConfigModel
from edge.common.errors import InputError
from edge.config.placeholders import SettingPath, restore_placeholders, substitute_placeholders
from edge.config.rig_validation import find_consistency_errors
from firmware_bridge.address import parse_address
from firmware_bridge.driver import ValveDriver
from firmware_bridge.valve import MAX_NOZZLES, Pump, Valve

GRAVITY_M_S2 = 9.81
AIR_KG_M3 = 1.2
MAX_DOSE_RATIO = 2  # without a rate: of the dose at spray.cruise_speed_m_s
NO_CAMERA_ERROR = "The rig's camera is missing. Add it; see docs/reference/settings.md."


def _validate_ascending_range(limits: tuple[float, float]) -> tuple[float, float]:
    if limits[0] >= limits[1]:
        raise ValueError("give the lowest value first, then a higher one")
    return limits


def _validate_flow_curve(curve: "FlowCurve") -> "FlowCurve":
    if len(curve) < 2 or any(a[0] >= b[0] or a[1] >= b[1] for a, b in pairwise(curve)):
        raise ValueError("give two or more [pwm, litres a minute] pairs in which both rise")
    return curve


def _to_uppercase(value: Any) -> Any:
    return value.upper() if isinstance(value, str) else value


UPPERCASE = BeforeValidator(_to_uppercase)
OffsetComponent = Annotated[float, Field(ge=-10, le=10)]
Offset = tuple[OffsetComponent, OffsetComponent, OffsetComponent]
PositiveLimit = Annotated[float, Field(gt=0, le=120)]
LimitRange = Annotated[tuple[PositiveLimit, PositiveLimit], AfterValidator(_validate_ascending_range)]
Delay = Annotated[float, Field(ge=0, le=2)]
StandardDeviation = Annotated[float | None, Field(ge=0)]
Gain = Annotated[float, Field(ge=0.4, le=2.5)]
ImageSizePx = Annotated[int, Field(ge=64, le=4096)]
Pwm = Annotated[int, Field(ge=800, le=2200)]
Channel = Annotated[int, Field(ge=5, le=18)]
LitresPerMinute = Annotated[float, Field(gt=0, le=100)]
FlowCurve = tuple[tuple[Pwm, LitresPerMinute], ...]
Flow = Annotated[
    Annotated[LitresPerMinute, Tag("")] | Annotated[FlowCurve, AfterValidator(_validate_flow_curve), Tag("curve")],
    Discriminator(lambda value: "curve" if isinstance(value, list | tuple) else ""),
]
# Modes that return, land or brake by themselves can never be allowed.
Mode = Annotated[Literal["AUTO", "GUIDED", "LOITER", "POSHOLD", "ALT_HOLD", "ZIGZAG"], UPPERCASE]


class LensSettings(ConfigModel):
    """As OpenCV and ROS give them, for frames of `size_px`. They are scaled to any other size of that shape."""

    size_px: tuple[Annotated[int, Field(ge=64, le=20000)], Annotated[int, Field(ge=64, le=20000)]]
    focal_px: tuple[Annotated[float, Field(ge=10, le=1e5)], Annotated[float, Field(ge=10, le=1e5)]]
    centre_px: tuple[float, float]
    distortion: tuple[Annotated[float, Field(ge=-1e4, le=1e4)], ...] = (0, 0, 0, 0, 0)

    @model_validator(mode="after")
    def _validate_lens(self) -> "LensSettings":
        if len(self.distortion) not in (4, 5, 8):
            raise ValueError("distortion must list 4, 5 or 8 numbers, in OpenCV's order")
        if not is_valid_lens(self.lens):
            raise ValueError("these numbers fold the picture over, or put its centre outside it")
        return self

    @property
    def lens(self) -> Lens:
        return build_lens(self.focal_px, self.centre_px, self.distortion, self.size_px)

    def check_aspect_ratio(self, size_px: tuple[int, int]) -> str | None:
        """Return an error message if `size_px` has a different aspect ratio from the calibration's."""
        if has_same_aspect_ratio(self.size_px, size_px):
            return None
        calibrated_size = f"{self.size_px[0]}x{self.size_px[1]}"
        return (
            f"the lens was calibrated at {calibrated_size}, and frames of {size_px[0]}x{size_px[1]} are another shape"
        )


class CameraSettings(ConfigModel):
    hfov_deg: float = Field(ge=10, le=150)
    tilt_deg: float = Field(default=0, ge=-60, le=60)
    roll_deg: float = Field(default=0, ge=-60, le=60)
    yaw_deg: float = Field(default=0, ge=-180, le=180)
    lens: LensSettings | None = None
    colour_gains: tuple[Gain, Gain, Gain] | None = None  # red, green and blue
    offset_m: Offset = (0, 0, 0)
    backend: Annotated[Literal["picamera2", "v4l2", "gstreamer", "rtsp", "file", "socket"] | None, LOWERCASE] = None
    source: str = ""
    size_px: tuple[ImageSizePx, ImageSizePx] = (960, 540)
    fps: float = Field(default=30, ge=5, le=120)
    latency_s: float = Field(default=0.03, ge=0, le=0.5)
    lock_exposure: bool = False
    lock_white_balance: bool = False

    @model_validator(mode="after")
    def _validate_lens_aspect_ratio(self) -> "CameraSettings":
        if self.lens and self.backend and (message := self.lens.check_aspect_ratio(self.size_px)):
            raise ValueError(f"{message}; calibrate it in the mode that flies")
        return self

    def build_camera(self, width_px: int, height_px: int) -> Camera:
        if self.lens and (message := self.lens.check_aspect_ratio((width_px, height_px))):
            raise InputError(f"In the rig, {message}. Calibrate it in this mode, or remove camera.lens.")
        lens = self.lens.lens if self.lens else ()
        bgr_gains = (self.colour_gains or ())[::-1]
        return Camera(
            width_px,
            height_px,
            self.hfov_deg,
            self.tilt_deg,
            self.offset_m,
            self.roll_deg,
            self.yaw_deg,
            lens,
            bgr_gains,
        )


class AbsentCamera(CameraSettings):
    """The `camera` of a rig that has no such section. That rig can only spray a job with `spray: everywhere`."""

    hfov_deg: float = 90

    def build_camera(self, width_px: int, height_px: int) -> Camera:
        raise InputError(NO_CAMERA_ERROR)


class OutputConfig(ConfigModel):
    """How a valve is wired to the autopilot."""

    driver: Annotated[Literal["servo_lease", "servo", "relay", "sprayer", "px4_actuator"], LOWERCASE] = "servo_lease"
    servo: int | None = Field(default=None, ge=1, le=16)
    relay: int | None = Field(default=None, ge=1, le=6)
    actuator: int | None = Field(default=None, ge=1, le=6)
    hardware_timeout_s: float | None = Field(default=None, gt=0, le=60)
    open_pwm: Pwm = 2000
    closed_pwm: Pwm = 1000

    @model_validator(mode="after")
    def _validate_driver_settings(self) -> "OutputConfig":
        if abs(self.open_pwm - self.closed_pwm) < 100:
            raise ValueError("open_pwm and closed_pwm must differ by at least 100")
        required_by_driver = {"relay": ["relay"], "px4_actuator": ["servo", "actuator", "hardware_timeout_s"]}
        missing = [name for name in required_by_driver.get(self.driver, ["servo"]) if getattr(self, name) is None]
        if missing:
            raise ValueError(f"the {self.driver} driver needs {' and '.join(missing)}")
        return self

    @property
    def valve(self) -> Valve:
        return Valve(
            ValveDriver(self.driver),
            self.servo or 0,
            self.relay or 0,
            self.actuator or 0,
            self.open_pwm,
            self.closed_pwm,
        )


class Nozzle(OutputConfig):
    offset_m: Offset = (0, 0, 0)
    swath_m: float = Field(ge=0.1, le=12)
    open_delay_s: Delay
    close_delay_s: Delay
    flow_l_min: Flow | None = None

    @property
    def flow_curve(self) -> FlowCurve:
        """Empty if the flow is not known. With no pump it is one point."""
        return ((0, self.flow_l_min),) if isinstance(self.flow_l_min, float) else self.flow_l_min or ()


class PumpSettings(ConfigModel):
    servo: int = Field(ge=1, le=16)
    off_pwm: Pwm = 1000
    delay_s: float = Field(default=0.2, ge=0.01, le=2)


class TankSettings(ConfigModel):
    capacity_l: float = Field(gt=0, le=1000)
    reserve_l: float = Field(default=0.2, ge=0)
    meter: int | None = Field(default=None, ge=1, le=9)
    mismatch: float = Field(default=0.2, ge=0.05, le=0.9)
    refill_channel: Channel | None = None
    auto_return: bool = False  # command RTL when the tank is empty and the straight path home avoids the no-fly area


class Droplets(ConfigModel):
    median_um: float = Field(ge=100, le=2000)
    jet_m_s: float = Field(default=10, ge=0, le=30)
    downwash_m_s: float | None = Field(default=None, ge=0, le=20)


class Airframe(ConfigModel):
    mass_kg: float = Field(ge=0.2, le=500)  # with an empty tank, when the downwash is weakest
    rotor_count: int = Field(ge=1, le=16)  # a coaxial pair counts as one
    rotor_diameter_m: float = Field(ge=0.1, le=5)

    @property
    def downwash_m_s(self) -> float:
        """The induced velocity at the rotors in a hover, by momentum theory."""
        disc_area_m2 = self.rotor_count * math.pi * self.rotor_diameter_m**2 / 4
        return math.sqrt(self.mass_kg * GRAVITY_M_S2 / (2 * AIR_KG_M3 * disc_area_m2))

    @model_validator(mode="after")
    def _validate_downwash(self) -> "Airframe":
        if not 1 <= self.downwash_m_s <= 20:
            raise ValueError(f"the derived downwash is {self.downwash_m_s:.1f} m/s, outside 1 to 20; check the units")
        return self


class WindSettings(ConfigModel):
    limit_m_s: float = Field(default=5, gt=0, le=15)
    stated_valid_s: float = Field(default=1800, ge=1, le=4 * 3600)  # how long the operator's statement is valid
    # Stored rigs may hold a wind. A replay assumes it; a flight refuses it, because it would never expire.
    speed_m_s: float | None = Field(default=None, ge=0, le=50)
    from_deg: float | None = Field(default=None, ge=0, le=360)

    @model_validator(mode="after")
    def _validate_speed_and_direction(self) -> "WindSettings":
        if self.speed_m_s != 0 and (self.speed_m_s is None) != (self.from_deg is None):
            raise ValueError("give both speed_m_s and from_deg, or neither to use the autopilot's estimate")
        return self


class SprayLimits(ConfigModel):
    enable_channel: Channel | None = None
    modes: tuple[Mode, ...] = Field(default=("AUTO",), min_length=1)
    height_m: LimitRange = (2, 20)
    height_from: Annotated[Literal["rangefinder", "home"], LOWERCASE] = "rangefinder"
    speed_m_s: LimitRange = (0.5, 12)
    max_tilt_deg: float = Field(default=30, gt=0, le=45)
    max_pose_age_s: float = Field(default=0.25, gt=0, le=1)
    max_frame_age_s: float = Field(default=0.25, gt=0, le=1)
    shortest_run_m: float = Field(default=0.4, ge=0, le=5)
    drift: Annotated[Literal["none"] | None, LOWERCASE] = None
    boundary: Annotated[Literal["none"] | None, LOWERCASE] = None
    overlap_m: float = Field(default=0.5, ge=0.1, le=6)
    position_error_m: float = Field(default=2, ge=0.05, le=20)
    cruise_speed_m_s: PositiveLimit = 4
    hazard_stop: bool = True
    hazard_clearance_m: float = Field(default=1, ge=0.5, le=10)  # between liquid and a person, animal or vehicle

    @property
    def min_speed_without_rate_m_s(self) -> float:
        """Without a rate the flow is constant, so the dose ceiling is a minimum ground speed."""
        return self.cruise_speed_m_s / MAX_DOSE_RATIO


class LinkConfig(ConfigModel):
    system_id: int | None = Field(default=None, ge=1, le=254)
    address: str | None = None
    baud: int = Field(default=921600, ge=57600, le=4_000_000)
    signing_key_file: str | None = None
    listen_beyond_loopback: bool = False

    @model_validator(mode="after")
    def _validate_address(self) -> "LinkConfig":
        if self.address is not None:
            parse_address(self.address)
        return self


class RecordingConfig(ConfigModel):
    frame_width_px: int = Field(default=640, ge=160, le=4096)
    images_need_free_mb: int = Field(default=1000, ge=0)
    new_after_s: float = Field(default=3600, ge=1)
    images_up_to_mb: float = Field(default=16_000, ge=0)


class RestartPolicy(ConfigModel):
    count: int = Field(default=5, ge=0, le=1000)
    within_s: float = Field(default=60, gt=0)


class CalibrationUncertainty(ConfigModel):
    """The standard deviations of the settings that `calibrate` wrote. They are not used in flight."""

    lens_rms_px: StandardDeviation = None
    focal_sd_px: StandardDeviation = None
    centre_sd_px: StandardDeviation = None
    tilt_sd_deg: StandardDeviation = None
    roll_sd_deg: StandardDeviation = None
    yaw_sd_deg: StandardDeviation = None
    latency_sd_s: StandardDeviation = None
    colour_gains_sd: StandardDeviation = None
    flow_sd_percent: StandardDeviation = None
    open_delay_sd_s: StandardDeviation = None
    close_delay_sd_s: StandardDeviation = None


class Rig(ConfigModel):
    version: int = Field(default=1, ge=1, le=1)
    camera: CameraSettings = AbsentCamera()
    nozzles: tuple[Nozzle, ...] = Field(min_length=1, max_length=MAX_NOZZLES)
    master: OutputConfig | None = None
    pump: PumpSettings | None = None
    tank: TankSettings | None = None
    spray: SprayLimits = SprayLimits()
    droplets: Droplets | None = None
    airframe: Airframe | None = None
    wind: WindSettings = WindSettings()
    link: LinkConfig = LinkConfig()
    record: RecordingConfig = RecordingConfig()
    restarts: RestartPolicy = RestartPolicy()
    calibrated: CalibrationUncertainty | None = None
    _placeholder_paths: tuple[SettingPath, ...] = PrivateAttr(default=())

    @model_validator(mode="wrap")
    @classmethod
    def _substitute_placeholders(cls, settings: Any, validate: Callable[[Any], "Rig"]) -> "Rig":
        if not isinstance(settings, dict):
            return validate(settings)
        settings, paths = substitute_placeholders(settings)
        rig = validate(settings)
        rig._placeholder_paths = paths
        return rig

    @model_serializer(mode="wrap")
    def _restore_placeholders(self, serialize: Callable[["Rig"], dict[str, Any]]) -> dict[str, Any]:
        settings = serialize(self)
        restore_placeholders(settings, self._placeholder_paths)
        if not self.has_camera:
            settings.pop("camera", None)
        return settings

    @model_validator(mode="after")
    def _validate_consistency(self) -> "Rig":
        if message := next(find_consistency_errors(self), None):
            raise ValueError(message)
        return self

    @property
    def has_camera(self) -> bool:
        return not isinstance(self.camera, AbsentCamera)

    @property
    def placeholder_paths(self) -> tuple[SettingPath, ...]:
        """The settings that are written as `measure`. Their attributes hold nominal values."""
        return self._placeholder_paths

    @property
    def downwash_m_s(self) -> float | None:
        """As measured, or else as derived from the airframe. None if the rig has neither."""
        if self.droplets and self.droplets.downwash_m_s is not None:
            return self.droplets.downwash_m_s
        return self.airframe.downwash_m_s if self.airframe else None

    @property
    def nozzle(self) -> Nozzle:
        """The whole boom as one equivalent nozzle, switched by the master valve."""
        if self.master is None:
            return self.nozzles[0]
        left_m = min(nozzle.offset_m[1] - nozzle.swath_m / 2 for nozzle in self.nozzles)
        right_m = max(nozzle.offset_m[1] + nozzle.swath_m / 2 for nozzle in self.nozzles)
        forward_m = max(nozzle.offset_m[0] for nozzle in self.nozzles)
        down_m = max(nozzle.offset_m[2] for nozzle in self.nozzles)
        delays = {
            name: max(getattr(nozzle, name) for nozzle in self.nozzles) for name in ("open_delay_s", "close_delay_s")
        }
        geometry = {"offset_m": (forward_m, (left_m + right_m) / 2, down_m), "swath_m": right_m - left_m}
        return self.nozzles[0].model_copy(update={**dict(self.master), **delays, **geometry})

    @property
    def valve(self) -> Valve:
        """The valve that is leased, with the sections and the pump that work behind it."""
        sections = tuple(
            replace(nozzle.valve, driver=ValveDriver.RELAY if nozzle.driver == "relay" else ValveDriver.SERVO)
            for nozzle in self.nozzles
        )
        pump = None
        if self.pump:
            curves = [nozzle.flow_curve or ((0, 0),) for nozzle in self.nozzles]
            min_pwm = max(curve[0][0] for curve in curves)
            max_pwm = min(curve[-1][0] for curve in curves)
            pump = Pump(self.pump.servo, self.pump.off_pwm, min_pwm, max_pwm)
        return replace((self.master or self.nozzles[0]).valve, sections=sections if self.master else (), pump=pump)

    def to_record_dict(self) -> dict[str, Any]:
        """Return the settings to embed in a record, without camera.source, which may contain a password."""
        return self.model_dump(mode="json", exclude={"camera": {"source"}})
