"""How a mosaic's stored values became a dataset's 8-bit images. dataset.yaml and the model's manifest both store it."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field

from edge.common.config_model import ConfigModel

MANIFEST_KEY = "radiometry"


class Radiometry(ConfigModel):
    """The field names are stored keys."""

    bands: list[str]  # the names of the mosaic's bands, in order
    dtype: str
    # The stored value of 1, if the mosaic's metadata has no scale. A reflectance is stored value / full_scale.
    full_scale: Annotated[float, Field(gt=0)] | None = None
    is_reflectance: bool  # False for a camera's raw levels, whose ratios alone have a meaning
    white: Annotated[float, Field(gt=0)]  # the scaled value that is 255 in the images
    false_colour: bool = False  # the images show near infrared, red and green as red, green and blue

    @classmethod
    def from_manifest(cls, info: Mapping[str, Any]) -> "Radiometry | None":
        """Return None for a model of plain 8-bit colour images, or one that does not store its radiometry."""
        return cls.model_validate(info[MANIFEST_KEY]) if MANIFEST_KEY in info else None
