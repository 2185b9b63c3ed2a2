"""Atomic writes, and the rules by which results replace, back up and remove existing files."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from edge.common.command_scope import open_command_scope
from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory, staged_output_file, write_atomic
from edge.common.output_manifest import MANIFEST_NAME

RESULT_NAMES = ("a.txt", "b.txt")


def publish_results(directory, contents, *, overwrite=True, command="replay", inputs=(), **options):
    with (
        open_command_scope(command, inputs),
        staged_output_directory(directory, RESULT_NAMES, overwrite, **options) as staging_directory,
    ):
        for name, text in contents.items():
            (staging_directory / name).write_text(text)


def read_files(directory):
    return {path.name: path.read_text() for path in directory.iterdir() if path.name != MANIFEST_NAME}


def test_atomic_write_accepts_text_and_bytes_and_keeps_mode_and_link(tmp_path):
    path = tmp_path / "job.json"
    link = tmp_path / "link"
    write_atomic(path, "é")
    assert path.read_bytes() == b"\xc3\xa9"
    path.chmod(0o640)
    link.symlink_to(path)
    write_atomic(link, b"\xff")
    assert path.read_bytes() == b"\xff"
    assert path.stat().st_mode & 0o777 == 0o640
    assert link.is_symlink()


def test_concurrent_atomic_writes_never_expose_mixed_content(tmp_path):
    path = tmp_path / "job.json"
    versions = [str(index) * (50_000 + 1000 * index) for index in range(8)]

    def write_and_read(text):
        write_atomic(path, text)
        return path.read_text()

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_and_read, versions * 5)) <= set(versions)
    assert list(tmp_path.iterdir()) == [path]


def test_failed_atomic_write_keeps_old_content_and_names_the_target(tmp_path, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "job.json"
    path.write_text("old")
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(OSError, match=r"job\.json"):
        write_atomic(path, "new")
    assert read_files(tmp_path) == {"job.json": "old"}


def test_atomic_write_syncs_file_then_directory(tmp_path, monkeypatch):
    synced_inodes = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced_inodes.append(os.fstat(descriptor).st_ino))
    write_atomic(tmp_path / "job.json", "new")
    assert synced_inodes == [(tmp_path / "job.json").stat().st_ino, tmp_path.stat().st_ino]


def test_unchanged_results_are_replaced_and_stale_ones_removed(tmp_path, caplog):
    publish_results(tmp_path, {"a.txt": "1", "b.txt": "1"})
    with pytest.raises(InputError, match="--overwrite"):
        publish_results(tmp_path, {"a.txt": "2"}, overwrite=False)
    publish_results(tmp_path, {"a.txt": "2"})
    assert read_files(tmp_path) == {"a.txt": "2"}
    assert not caplog.records


@pytest.mark.parametrize("cause", ["edited", "other command", "no manifest", "corrupt manifest", "newer manifest"])
def test_unowned_files_are_backed_up_or_retained_with_a_warning(tmp_path, caplog, cause):
    first_text = "generated" if cause == "edited" else "old"
    first_command = "scout" if cause == "other command" else "replay"
    publish_results(tmp_path, dict.fromkeys(RESULT_NAMES, first_text), command=first_command)
    manifest = tmp_path / MANIFEST_NAME
    if cause == "edited":
        for name in RESULT_NAMES:
            (tmp_path / name).write_text("old")
    elif cause == "no manifest":
        manifest.unlink()
    elif cause == "corrupt manifest":
        manifest.write_text("[1")
    elif cause == "newer manifest":
        manifest.write_text(manifest.read_text().replace('"version": 1', '"version": 2'))
    (tmp_path / "a.txt.backup-1").write_text("older")
    publish_results(tmp_path, {"a.txt": "new"})
    assert read_files(tmp_path) == {"a.txt": "new", "a.txt.backup-1": "older", "a.txt.backup-2": "old", "b.txt": "old"}
    assert "a.txt.backup-2" in caplog.text
    assert "b.txt" in caplog.text


def test_identical_unowned_file_needs_no_backup(tmp_path):
    (tmp_path / "a.txt").write_text("same")
    publish_results(tmp_path, {"a.txt": "same"})
    assert read_files(tmp_path) == {"a.txt": "same"}


def test_stale_pattern_removes_only_owned_files(tmp_path):
    with open_command_scope("replay", []), staged_output_file(tmp_path / "a-2.txt", overwrite=False) as path:
        path.write_text("stale")
    (tmp_path / "a-mine.txt").write_text("mine")
    publish_results(tmp_path, {"a.txt": "new"}, stale_patterns=["a*.txt"])
    assert read_files(tmp_path) == {"a.txt": "new", "a-mine.txt": "mine"}


def test_retained_result_survives_with_a_warning(tmp_path, caplog):
    publish_results(tmp_path, {"a.txt": "1", "b.txt": "1"})
    publish_results(tmp_path, {"a.txt": "2"}, retained_names=["b.txt"])
    assert read_files(tmp_path) == {"a.txt": "2", "b.txt": "1"}
    assert "b.txt" in caplog.text


@pytest.mark.parametrize("make_link", [None, os.symlink, os.link])
def test_owned_result_is_protected_when_it_is_an_input(tmp_path, make_link):
    directory = tmp_path / "out"
    publish_results(directory, {"b.txt": "input"})
    input_path = directory / "b.txt"
    if make_link:
        make_link(input_path, tmp_path / "link")
        input_path = tmp_path / "link"
    with pytest.raises(InputError, match="is an input"):
        publish_results(directory, {"a.txt": "new"}, inputs=[input_path])
    assert read_files(directory) == {"b.txt": "input"}


def test_file_in_an_input_directory_is_protected_also_through_links(tmp_path):
    directory = tmp_path / "out"
    dataset = tmp_path / "dataset"
    directory.mkdir()
    dataset.mkdir()
    (directory / "a.txt").write_text("input")
    (dataset / "class").symlink_to(directory)
    (dataset / "cycle").symlink_to(dataset)
    for input_directory in (directory, dataset):
        with pytest.raises(InputError, match="input directory"):
            publish_results(directory, {"a.txt": "new"}, inputs=[input_directory])
    with (
        open_command_scope("features", [tmp_path]),
        pytest.raises(InputError, match="input directory"),
        staged_output_file(directory / "a.txt", overwrite=True),
    ):
        pass
    assert read_files(directory) == {"a.txt": "input"}


def test_results_without_manifest_below_an_input_directory_are_backed_up(tmp_path):
    directory = tmp_path / "records"
    directory.mkdir()
    (directory / "a.txt").write_text("old")
    publish_results(directory, {"a.txt": "new"}, inputs=[tmp_path])
    assert read_files(directory) == {"a.txt": "new", "a.txt.backup-1": "old"}


def test_file_created_during_the_run_is_backed_up(tmp_path):
    with staged_output_file(tmp_path / "a.txt", overwrite=False) as path:
        path.write_text("new")
        (tmp_path / "a.txt").write_text("mine")
    assert read_files(tmp_path) == {"a.txt": "new", "a.txt.backup-1": "mine"}


def test_result_does_not_write_through_a_link(tmp_path):
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "a.txt").symlink_to(tmp_path / "notes")
    publish_results(tmp_path, {"a.txt": "new"})
    assert read_files(tmp_path) == {"a.txt": "new", "a.txt.backup-1": "mine", "notes": "mine"}


def test_concurrent_runs_publish_one_consistent_result_set(tmp_path):
    def publish_version(index):
        publish_results(tmp_path, dict.fromkeys(RESULT_NAMES, str(index)))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish_version, range(16)))
    files = read_files(tmp_path)
    assert files.keys() == set(RESULT_NAMES)
    assert files["a.txt"] == files["b.txt"]


def test_failed_block_leaves_no_output_directory(tmp_path):
    with pytest.raises(FileNotFoundError):
        publish_results(tmp_path / "out", {"a.txt": "new", "missing/b.txt": "new"})
    assert not any(tmp_path.iterdir())
