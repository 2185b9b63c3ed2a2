"""Size-limited reading of users' map files, and translation of parser exceptions into `InputError`."""

import sqlite3
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from xml.etree.ElementTree import Element, TreeBuilder
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from shapely.errors import ShapelyError

from edge.common.errors import InputError
from models.extras import get_install_hint

MAX_MAP_FILE_BYTES = 200_000_000
MAX_LISTED_NAMES = 12
# What the parsers raise on a file with an unexpected structure, and on a corrupt file.
STRUCTURE_ERRORS = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError)
CORRUPTION_ERRORS = (EOFError, OSError, ShapelyError, sqlite3.Error, zipfile.BadZipFile, zlib.error)


class MapError(Exception):
    """A defect in the map file being read. The message is a predicate: the file's path is prepended as its subject."""


@contextmanager
def translate_map_errors(path: Path) -> Iterator[None]:
    """Translate an exception raised while parsing `path` into a one-line `InputError` that names the file."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        yield
    except MapError as error:
        raise InputError(f"{path} {normalize_whitespace(str(error))}") from error
    except ImportError as error:
        raise InputError(f"{path} is not GeoJSON in WGS 84. {get_install_hint(error.name) or error}") from error
    except SAXParseException as error:
        cause = f"{error.getMessage()} on line {error.getLineNumber()}"
        raise InputError(f"{path} cannot be read as XML: {cause}. Export it again.") from error
    except KeyError as error:
        raise InputError(f"{path} cannot be read: {error} is missing. Export it again.") from error
    except (*STRUCTURE_ERRORS, *CORRUPTION_ERRORS) as error:
        cause = normalize_whitespace(str(error))[:200]
        raise InputError(f"{path} cannot be read: {cause}. Export it again.") from error


def normalize_whitespace(text: str) -> str:
    return " ".join(text.split())


def format_names(names: Iterable[str]) -> str:
    """Format the first `MAX_LISTED_NAMES` distinct names for a message, with a count of the rest."""
    unique_names = list(dict.fromkeys(names))
    text = ", ".join(repr(name) for name in unique_names[:MAX_LISTED_NAMES])
    omitted_count = len(unique_names) - MAX_LISTED_NAMES
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


def validate_file_size(size_bytes: int) -> None:
    if size_bytes > MAX_MAP_FILE_BYTES:
        raise MapError(f"exceeds the size limit of {MAX_MAP_FILE_BYTES // 10**6} MB. Export one field only.")


def read_map_bytes(path: Path) -> bytes:
    """Read a map file. Raises `MapError` if it is empty or exceeds the size limit."""
    validate_file_size(path.stat().st_size)
    data = path.read_bytes() if path.is_file() else b""
    if not data.strip():
        raise MapError("is empty. Export it again.")
    return data


class _TreeHandler(ContentHandler):
    """Builds elements whose tags have no namespace prefix."""

    def __init__(self) -> None:
        super().__init__()
        self.builder = TreeBuilder()

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self.builder.start(name.rpartition(":")[2], dict(attrs.items()))

    def endElement(self, name: str) -> None:
        self.builder.end(name.rpartition(":")[2])

    def characters(self, content: str) -> None:
        self.builder.data(content)


def parse_xml(data: bytes) -> Element:
    """Return the root element. Entity declarations are rejected.

    Namespaces are not resolved, because many exporters use prefixes such as xsi: and gx: without declaring them.
    """
    from defusedxml.sax import parseString

    handler = _TreeHandler()
    parseString(data, handler)
    return handler.builder.close()


class MapArchive:
    """The members of a zip file, or the files of a directory and its TASKDATA subdirectory.

    Members are addressed by lower-case relative path, and no other file is accessible. The size limit applies to the
    total of all reads.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._bytes_read = 0
        self.stored_names: dict[PurePosixPath, str] = {}
        for stored_name in sorted(self._list_stored_names()):
            member = PurePosixPath(stored_name.lower().replace("\\", "/"))
            if not member.name.startswith("._"):  # AppleDouble metadata files, which macOS adds.
                self.stored_names[member] = stored_name

    def __contains__(self, member: PurePosixPath) -> bool:
        return member in self.stored_names

    def find_members(self, suffix: str) -> list[PurePosixPath]:
        return [member for member in self.stored_names if member.name.endswith(suffix)]

    def read_member(self, member: PurePosixPath) -> bytes:
        if member not in self:
            raise MapError(f"lacks the required file {member.name}. Copy all the files of the export.")
        stored_name = self.stored_names[member]
        if self._path.is_dir():
            self._add_bytes_read((self._path / stored_name).stat().st_size)
            return (self._path / stored_name).read_bytes()
        with zipfile.ZipFile(self._path) as archive, archive.open(stored_name) as file:
            size_bytes = archive.getinfo(stored_name).file_size
            self._add_bytes_read(size_bytes)
            return file.read(size_bytes)

    def _list_stored_names(self) -> list[str]:
        if not self._path.is_dir():
            with zipfile.ZipFile(self._path) as archive:
                return archive.namelist()
        paths = list(self._path.iterdir())
        for directory in self._path.glob("*/"):
            if directory.name.lower() == "taskdata":
                paths += directory.iterdir()
        return [path.relative_to(self._path).as_posix() for path in paths if path.is_file()]

    def _add_bytes_read(self, size_bytes: int) -> None:
        self._bytes_read += size_bytes
        validate_file_size(self._bytes_read)
