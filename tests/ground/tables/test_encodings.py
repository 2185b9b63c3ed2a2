"""Names in the encodings that Excel saves."""

import pytest

from ground.tables.table import read_table


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *(("Süd \u2013 nº\u00a01 €", encoding) for encoding in ("utf-8", "utf-8-sig", "cp1252", "utf-16")),
        *((name, "utf-8") for name in ("€", "Поле 1", "水稻")),
    ],
)
def test_names_are_decoded(tmp_path, name, encoding):
    (tmp_path / "t.txt").write_bytes(f"plot\tspad\r\n{name}\t31,5\r\n".encode(encoding))
    (row,) = read_table(tmp_path / "t.txt", {"plot": [], "spad": []}).rows
    assert (row.get_text("plot"), row.get_number("spad")) == (name, 31.5)
