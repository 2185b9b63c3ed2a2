"""The base class of every section of a configuration file."""

from typing import Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, model_validator

LOWERCASE = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)


class ConfigModel(BaseModel):
    """An immutable model that rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _accept_empty_section(cls, settings: Any) -> Any:
        """YAML reads a heading with nothing under it as None."""
        return {} if settings is None else settings
