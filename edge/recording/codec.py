"""The JSON encoding of flight record entries. Numbers round-trip exactly, so a replay reproduces every decision.

Each object has a `kind`: a key of `STORED_TYPES`, `array`, or `number` for NaN and the infinities, which standard JSON
cannot represent. A position is stored as [north, east].
"""

import base64
import json
import math
from collections.abc import Callable
from dataclasses import fields
from enum import Enum
from typing import Any, get_type_hints

import numpy as np

from edge.recording.schema import ControlStep, RecordedFrame, RecordHeader
from edge.recording.stored_types import STORED_TYPES

_ARRAY_DTYPES = {name: np.dtype(name).newbyteorder("<") for name in ("float32", "float64", "uint8", "bool")}


class _TypeCodec:
    """Converts one dataclass to and from the JSON object that stores it."""

    def __init__(self, kind: str, python_type: type, stored_names: str) -> None:
        self._kind = kind
        self._python_type = python_type
        attribute_names = [field.name for field in fields(python_type)]
        self._attribute_by_stored_name = dict(zip(stored_names.split(), attribute_names, strict=True))
        self._parsers = {name: _select_parser(hint) for name, hint in get_type_hints(python_type).items()}

    def to_json_object(self, instance: object) -> dict[str, Any]:
        stored = {"kind": self._kind}
        for name, attribute in self._attribute_by_stored_name.items():
            stored[name] = getattr(instance, attribute)
        return stored

    def from_json_object(self, stored: dict[str, Any]) -> Any:
        arguments = {}
        for name, value in stored.items():
            attribute = self._attribute_by_stored_name[name]
            arguments[attribute] = self._parsers[attribute](value)
        return self._python_type(**arguments)


def _select_parser(type_hint: Any) -> Callable[[Any], Any]:
    if type_hint in (complex, complex | None):
        return lambda north_east: None if north_east is None else complex(*north_east)
    if type(type_hint) is type(Enum):
        return lambda value: type_hint(value)
    return _convert_lists_to_tuples


def _convert_lists_to_tuples(value: Any) -> Any:
    return tuple(map(_convert_lists_to_tuples, value)) if isinstance(value, list) else value


_CODEC_BY_KIND = {kind: _TypeCodec(kind, *definition) for kind, definition in STORED_TYPES.items()}
_CODEC_BY_TYPE = {python_type: _CODEC_BY_KIND[kind] for kind, (python_type, _) in STORED_TYPES.items()}


def _convert_to_json_value(value: Any) -> Any:
    """Convert one level of a value that the json module cannot serialise."""
    codec = _CODEC_BY_TYPE.get(type(value))
    if codec:
        return codec.to_json_object(value)
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        data = base64.b64encode(value.astype(_ARRAY_DTYPES[value.dtype.name]).tobytes()).decode()
        return {"kind": "array", "type": value.dtype.name, "shape": value.shape, "base64": data}
    raise TypeError(f"{type(value).__name__} has no stored name")


def _tag_non_finite_numbers(value: Any) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else {"kind": "number", "value": str(value)}
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, list | tuple):
        return [_tag_non_finite_numbers(item) for item in value]
    if isinstance(value, dict):
        return {key: _tag_non_finite_numbers(item) for key, item in value.items()}
    return _tag_non_finite_numbers(_convert_to_json_value(value))


def _parse_json_object(stored: dict[str, Any]) -> Any:
    if not isinstance(stored.get("kind"), str):
        return stored
    kind = stored.pop("kind")
    if kind == "number":
        return float(stored["value"])
    if kind == "array":
        return np.frombuffer(base64.b64decode(stored["base64"]), _ARRAY_DTYPES[stored["type"]]).reshape(stored["shape"])
    return _CODEC_BY_KIND[kind].from_json_object(stored)


_ENCODER = json.JSONEncoder(
    default=_convert_to_json_value, separators=(",", ":"), allow_nan=False, check_circular=False
)
_DECODER = json.JSONDecoder(object_hook=_parse_json_object)


def encode_entry(entry: ControlStep | RecordHeader) -> str:
    try:
        return _ENCODER.encode(entry)
    except ValueError:  # Few entries hold NaN or infinity, so the others skip this slower traversal.
        return _ENCODER.encode(_tag_non_finite_numbers(entry))


def decode_entry(text: str) -> Any:
    return _DECODER.decode(text)


def encode_frame(frame: RecordedFrame, time_ns: int) -> str:
    """Encode a frame as a `foxglove.CompressedImage` message."""
    seconds, nanoseconds = divmod(time_ns, 10**9)
    message = {
        "timestamp": {"sec": seconds, "nsec": nanoseconds},
        "frame_id": "camera",
        "format": "jpeg",
        "data": base64.b64encode(frame.jpeg).decode(),
    }
    return json.dumps(message)


def decode_frame(frame_index: int, message: bytes) -> RecordedFrame:
    return RecordedFrame(frame_index, base64.b64decode(json.loads(message)["data"]))
