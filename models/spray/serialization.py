"""Saving and loading a spray classifier of either profile."""

import json
from collections.abc import Iterator
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, get_args

import numpy as np
from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from models.bundle import ModelBundle, open_bundle, pack_arrays, write_bundle
from models.spray.cell_classifier import CellClassifier
from models.spray.cell_heads import KernelHead, NetworkHead
from models.spray.crop_novelty import CropDistribution
from models.spray.fallow_preset import FallowPreset
from models.spray.frame_classifier import FrameClassifier
from models.spray.perceptron import Perceptron

SprayClassifier = CellClassifier | FallowPreset | FrameClassifier
PROFILES: dict[str, type[SprayClassifier]] = {"field": CellClassifier, "fallow": FallowPreset, "paper": FrameClassifier}
_CELL_MODEL_NAMES = ("stride", "window", "threshold", "scores", "cell_size_m", "spot")
# The file format: the stored name of each dataclass field, in field order. Never change one.
# The name of a nested dataclass is the prefix of its own names.
STORED_NAMES: dict[type, tuple[str, ...]] = {
    CellClassifier: ("", *_CELL_MODEL_NAMES),
    KernelHead: ("mean", "whiten", "landmarks", "axes", "reach"),
    NetworkHead: ("mean", "whiten", "max_squared_norm", "class_", "crop_"),
    CropDistribution: ("mean", "whiten", "max_distance", "recent_whiten"),
    Perceptron: ("hidden", "output"),
    FallowPreset: _CELL_MODEL_NAMES,
    FrameClassifier: ("bases", "input_dims", "centred", "size", "stride", "window", "land", "scores"),
}
OPTIONAL_NAMES = ("scores", "cell_size_m", "spot")
MAX_STRIDE = 120
MAX_WINDOW = 16


def save_classifier(path: Path, model: SprayClassifier) -> None:
    kind = next(kind for kind, model_type in PROFILES.items() if isinstance(model, model_type))
    values = _get_stored_values(model)
    arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
    settings = {name: to_jsonable_python(value) for name, value in values.items() if name not in arrays}
    write_bundle(path, ModelBundle(kind, settings, pack_arrays(**arrays), version=1 if kind == "paper" else 2))


def load_classifier(path: Path) -> SprayClassifier:
    """A model that was stored without held-out scores loads with empty `scores`."""
    with open_bundle(path, *PROFILES) as bundle:
        model: SprayClassifier = _read_dataclass(bundle, PROFILES[bundle.kind])
        if not (1 <= model.stride <= MAX_STRIDE and 2 <= model.window <= MAX_WINDOW):
            raise ValueError(f"its stride, {model.stride}, or its window, {model.window}, is out of range")
        return model


def _get_stored_fields(stored_type: type) -> Iterator[tuple[str, Field[Any]]]:
    return zip(STORED_NAMES[stored_type], fields(stored_type), strict=True)


def _get_stored_values(instance: object, prefix: str = "") -> dict[str, Any]:
    values: dict[str, Any] = {}
    for name, stored_field in _get_stored_fields(type(instance)):
        value = getattr(instance, stored_field.name)
        if type(value) in STORED_NAMES:
            values |= _get_stored_values(value, prefix + name)
        elif value is not None:
            values[prefix + name] = value
    return values


def _read_dataclass(bundle: ModelBundle, stored_type: type, prefix: str = "") -> Any:
    values: dict[str, Any] = {}
    for name, stored_field in _get_stored_fields(stored_type):
        name = prefix + name
        value_type: Any = stored_field.type
        nested_types = [each for each in get_args(value_type) or [value_type] if each in STORED_NAMES]
        if nested_types:
            nested_type = (
                KernelHead if KernelHead in nested_types and bundle.has_array("landmarks") else nested_types[0]
            )
            values[stored_field.name] = _read_dataclass(bundle, nested_type, name)
        elif value_type is np.ndarray:
            values[stored_field.name] = bundle.read_array(name)
        elif name in bundle.info or name not in OPTIONAL_NAMES:
            values[stored_field.name] = TypeAdapter(value_type).validate_json(
                json.dumps(bundle.info[name]), strict=True
            )
    return stored_type(**values)
