"""Decoding of the text files that users supply."""

from pathlib import Path

# In order of precedence. Excel saves "Unicode Text" as UTF-16, and plain CSV as Windows-1252. Latin-1 accepts any byte.
ENCODINGS = ["utf_8", "utf_16", "cp1252", "latin_1"]


def decode_text(content: bytes) -> str:
    """Decode with the first of `ENCODINGS` that is valid, dropping a byte order mark, which UTF-16 must have."""
    from charset_normalizer import from_bytes

    # The library's own ranking is statistical, and takes some short UTF-8 files for Windows-1252.
    matches = from_bytes(content, cp_isolation=ENCODINGS, threshold=float("inf"), preemptive_behaviour=False)
    return str(min(matches, key=lambda match: ENCODINGS.index(match.encoding)))


def read_text(path: Path) -> str:
    """Read a file as `decode_text` does. Line endings are not translated."""
    return decode_text(path.read_bytes())
