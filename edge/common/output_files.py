"""Write files atomically, and publish a command's results without losing an input or a user's file.

Results are written to a staging directory, then moved into the output directory. An existing file is treated thus:

- an input of the running command is never replaced or removed: the command fails before it starts work;
- a file that this command wrote, and whose hash is unchanged, is replaced, or removed if it is now stale;
- any other file is never removed. If a result needs its name, it is renamed to `NAME.backup-N`, with a warning.
"""

import fcntl
import logging
import os
import stat
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from edge.common.command_scope import get_command_scope
from edge.common.errors import InputError
from edge.common.output_manifest import OutputManifest, compute_file_hash

MAX_LISTED_PATHS = 5

logger = logging.getLogger(__name__)


def write_atomic(path: Path, content: str | bytes) -> None:
    """Replace `path` with `content` (text as UTF-8). After a power loss or concurrent writes it holds one version.

    An existing file keeps its permissions and owner, and a symbolic link is followed. This is for state that a
    command updates in place, such as `job.json`. Results go through `staged_output_file`.
    """
    path = Path(os.path.realpath(path))
    temporary_path = path.with_name(f".sprayline-{os.urandom(8).hex()}.tmp")
    try:
        with temporary_path.open("xb") as file:
            _copy_permissions(path, file.fileno())
            file.write(content.encode() if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except BaseException as error:
        temporary_path.unlink(missing_ok=True)
        if isinstance(error, OSError):
            error.filename = str(path)
        raise
    sync_directory(path.parent)


def sync_directory(directory: Path) -> None:
    """Flush the entries of `directory`, so that a new or renamed file survives a power loss."""
    _sync_path(directory)


def select_new_directory(requested_directory: Path | None, prefix: str) -> Path:
    """Return `requested_directory`, which must be absent or empty, or by default the next free `runs/PREFIX-N`."""
    if requested_directory is None:
        return find_unused_path(Path("runs"), f"{prefix}-")
    if requested_directory.exists() and (requested_directory.is_file() or any(requested_directory.iterdir())):
        raise InputError(f"{requested_directory} already exists. Choose another --out.")
    return requested_directory


def find_unused_path(directory: Path, prefix: str, suffix: str = "") -> Path:
    """Return the first of `PREFIX1SUFFIX`, `PREFIX2SUFFIX`, ... that is not in `directory`, even as a broken link."""
    candidates = (directory / f"{prefix}{number}{suffix}" for number in count(1))
    return next(path for path in candidates if not os.path.lexists(path))


def validate_output_file(path: Path, overwrite: bool) -> None:
    """Raise `InputError` if `staged_output_file` would. Call it before long work, to fail early."""
    manifest = OutputManifest.from_directory(path.parent, get_command_scope().command_name)
    _validate_targets([path], manifest, overwrite, has_fixed_names=False)


def validate_output_directory(output_directory: Path, names: Sequence[str], overwrite: bool) -> None:
    """Raise `InputError` if `staged_output_directory` would. Call it before long work, to fail early."""
    manifest = OutputManifest.from_directory(output_directory, get_command_scope().command_name)
    _validate_targets([output_directory / name for name in names], manifest, overwrite, has_fixed_names=True)


@contextmanager
def staged_output_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """Yield a temporary path of the same name, which is published as `path` if the block succeeds.

    If the block writes nothing, an earlier result at `path` is stale.
    """
    validate_output_file(path, overwrite)
    with staged_output_directory(path.parent, [path.name], overwrite) as staging_directory:
        yield staging_directory / path.name


@contextmanager
def staged_output_directory(
    output_directory: Path,
    names: Sequence[str],
    overwrite: bool,
    *,
    stale_patterns: Sequence[str] = (),
    retained_names: Collection[str] = (),
    command_name: str | None = None,
) -> Iterator[Path]:
    """Yield a staging directory, whose files are published in `output_directory` if the block succeeds.

    `names` lists every file that the block may write, in the order of publication. An earlier result is stale if
    its name is in `names` or matches a glob in `stale_patterns`, and the block did not write it. A stale result in
    `retained_names` is never removed. `command_name` is for worker processes, which have no command scope.
    """
    command_name = command_name or get_command_scope().command_name
    manifest = OutputManifest.from_directory(output_directory, command_name)
    matches = sorted({path.name for pattern in stale_patterns for path in output_directory.glob(pattern)} - set(names))
    owned_matches = [name for name in matches if manifest.is_owned(name)]
    targets = [output_directory / name for name in (*names, *owned_matches)]
    _validate_targets(targets, manifest, overwrite, has_fixed_names=True)

    # The staging directory must be on the same file system, and a failure must not create `output_directory`.
    absolute_directory = output_directory.absolute()
    existing_ancestor = next(path for path in (absolute_directory, *absolute_directory.parents) if path.is_dir())
    with tempfile.TemporaryDirectory(prefix=".sprayline-", dir=existing_ancestor) as temporary_directory:
        staging_directory = Path(temporary_directory)
        yield staging_directory
        staged_paths = [staging_directory / name for name in names if (staging_directory / name).exists()]
        unwritten_names = {*names, *matches} - {path.name for path in staged_paths}
        output_directory.mkdir(parents=True, exist_ok=True)
        with lock_directory(output_directory):
            manifest = OutputManifest.from_directory(output_directory, command_name)
            _publish_results(staged_paths, manifest, overwrite)
            _remove_stale_results(sorted(unwritten_names), manifest, retained_names if overwrite else unwritten_names)
            if manifest.is_modified:
                write_atomic(manifest.path, manifest.to_json())
            sync_directory(output_directory)


def _validate_targets(
    targets: Sequence[Path], manifest: OutputManifest, overwrite: bool, *, has_fixed_names: bool
) -> None:
    """`has_fixed_names` is true if the command chose the file names, and false if the user did."""
    if manifest.directory.exists() and not manifest.directory.is_dir():
        raise InputError(f"{manifest.directory} is a file. Pass a directory as --out.")
    scope = get_command_scope()
    existing_targets = [target for target in targets if os.path.lexists(target)]
    for target in existing_targets:
        if target.is_dir():
            raise InputError(f"{target} is a directory, so it cannot be written as a file. Choose another --out.")
        if scope.is_input_file(target):
            raise InputError(f"{target} is an input of this command, and a result has its name. Choose another --out.")
    if existing_targets and not overwrite:
        raise InputError(f"{existing_targets[0]} already exists. Choose another --out, or pass --overwrite.")
    # A subdirectory such as JOB/records may hold results that have no manifest. Those are backed up instead.
    if has_fixed_names and scope.is_below_input_directory(manifest.directory):
        return
    for target in existing_targets:
        if not manifest.is_owned(target.name) and scope.is_in_input_directory(target):
            raise InputError(
                f"{target} is in an input directory of this command, and a result has its name. "
                "Choose another --out, or move the file."
            )


def _publish_results(staged_paths: Sequence[Path], manifest: OutputManifest, overwrite: bool) -> None:
    """Without `overwrite`, a file that appeared after validation is backed up, whatever wrote it."""
    hashes = {path: compute_file_hash(path) for path in staged_paths}
    for staged_path in staged_paths:
        _sync_path(staged_path)
    backups = []
    for staged_path, new_hash in hashes.items():
        target = manifest.directory / staged_path.name
        if os.path.lexists(target) and not (overwrite and manifest.is_owned(target.name)):
            is_identical = new_hash is not None and compute_file_hash(target) == new_hash
            if not is_identical:
                backups.append(target.rename(find_unused_path(target.parent, f"{target.name}.backup-")))
        staged_path.replace(target)
        manifest.set_hash(target.name, new_hash)
    if backups:
        logger.warning(
            "Warning: existing files that are not unchanged results of this command were renamed to %s.",
            _format_paths(backups),
        )


def _remove_stale_results(names: Sequence[str], manifest: OutputManifest, retained_names: Collection[str]) -> None:
    """A stale result could be mistaken for a new one, so each one that is not removed is reported."""
    retained_paths = []
    for name in names:
        path = manifest.directory / name
        if name not in retained_names and manifest.is_owned(name):
            path.unlink()
            manifest.set_hash(name, None)
        elif path.exists():
            retained_paths.append(path)
    if retained_paths:
        logger.warning("Warning: not written by this run, and left unchanged: %s.", _format_paths(retained_paths))


def _format_paths(paths: Sequence[Path]) -> str:
    text = ", ".join(str(path) for path in paths[:MAX_LISTED_PATHS])
    omitted_count = len(paths) - MAX_LISTED_PATHS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Hold an exclusive advisory lock on `directory`, waiting for any other holder. It is not reentrant."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _sync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _copy_permissions(source: Path, descriptor: int) -> None:
    """After a write under sudo, the service's user must still be able to read the file."""
    with suppress(FileNotFoundError, PermissionError):
        status = source.stat()
        os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
        os.fchown(descriptor, status.st_uid, status.st_gid)
