"""Unpacks a job that was downloaded from another console."""

import shutil
import tempfile
import zipfile
import zlib
from pathlib import Path

from edge.common.errors import InputError
from edge.common.output_files import sync_directory, write_atomic
from edge.job.directory import JOB_FILE_NAME, JobDirectory
from sprayline.web.storage import RESERVED_BYTES, validate_name
from sprayline.web.worker import ProgressReporter

MAX_UNPACKED_BYTES = 256 << 20
MAX_MEMBER_COUNT = 5000


def import_job(progress: ProgressReporter, archive_path: Path, root: Path) -> str:
    """Return the new job's path. An existing job is never replaced, because its journals would be lost."""
    jobs_directory = root / "jobs"
    with tempfile.TemporaryDirectory(prefix=".import-", dir=jobs_directory) as staging_directory:
        try:
            _unpack_archive(progress, archive_path, Path(staging_directory))
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(f"{archive_path.name} is not a readable ZIP archive. Download the job again.") from error
        job_files = list(Path(staging_directory).glob(f"*/{JOB_FILE_NAME}"))
        if len(job_files) != 1:
            raise InputError(f"{archive_path.name} must hold one job directory. Download the job under Records.")
        source = JobDirectory(job_files[0]).path
        target = jobs_directory / source.name
        if target.exists():
            raise InputError(f"The job {source.name} already exists. Download and delete it first.")
        source.rename(target)
    sync_directory(jobs_directory)
    return f"jobs/{target.name}"


def _unpack_archive(progress: ProgressReporter, archive_path: Path, directory: Path) -> None:
    with zipfile.ZipFile(archive_path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        max_bytes = min(MAX_UNPACKED_BYTES, shutil.disk_usage(directory).free - RESERVED_BYTES)
        if len(members) > MAX_MEMBER_COUNT or sum(member.file_size for member in members) > max_bytes:
            raise InputError(
                f"{archive_path.name} unpacks to more than {max(max_bytes, 0) >> 20} MB or {MAX_MEMBER_COUNT} files. "
                "Import one job at a time, and check the free space."
            )
        for index, member in enumerate(members):
            progress(index, len(members))
            names = member.filename.split("/")
            if names[-1].startswith("."):  # file managers add these
                continue
            path = directory.joinpath(*map(validate_name, names))
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomic(path, archive.read(member))
