"""The limits on an annotation file, and the parser of those in JSON."""

from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, Field, ValidationError

from edge.common.errors import InputError
from edge.common.text import read_text

MAX_FILE_BYTES = 200_000_000
MAX_SHAPE_COUNT = 50_000  # in one image
MAX_POINT_COUNT = 100_000  # in one shape

PixelCoordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Document = TypeVar("Document", bound=BaseModel)


def parse_json_annotations(path: Path, document_type: type[Document], format_name: str) -> Document:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(
            f"{format_name} file {path} is over {MAX_FILE_BYTES // 10**6} MB. Save it without image data, or split it."
        )
    try:
        return document_type.model_validate_json(read_text(path))
    except ValidationError as error:
        first_error = error.errors()[0]
        location = ".".join(map(str, first_error["loc"])) or "the file"
        raise InputError(
            f"{format_name} file {path} cannot be read: {location}: {first_error['msg']}. Save it again."
        ) from None
