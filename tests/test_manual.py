"""Links in the manual, and the manual's paths in source files, lead to pages and headings that exist."""

import re

import pytest

from tests.support.paths import REPOSITORY

PAGE_PATHS = sorted([*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/**/*.md")])
SOURCE_PACKAGES = "calibration", "edge", "firmware_bridge", "ground", "models", "sim", "sprayline"


def list_anchors(page_path):
    headings = re.findall(r"(?m)^#+ (.+)", page_path.read_text("utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page_path", PAGE_PATHS, ids=lambda path: path.name)
def test_relative_links_resolve(page_path):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page_path.read_text("utf-8")):
        relative_path, _, anchor = link.partition("#")
        target_path = page_path.parent / relative_path if relative_path else page_path
        if not target_path.exists() or (anchor and anchor not in list_anchors(target_path)):
            broken_links.append(link)
    assert not broken_links


def test_pages_named_in_source_files_exist():
    source_paths = [
        path
        for package in SOURCE_PACKAGES
        for path in (REPOSITORY / package).rglob("*")
        if path.suffix in (".py", ".sh", ".yaml", ".html", ".lua")
    ]
    page_names = {name for path in source_paths for name in re.findall(r"docs/[\w/-]+\.md", path.read_text("utf-8"))}
    assert page_names
    assert [name for name in page_names if not (REPOSITORY / name).exists()] == []
