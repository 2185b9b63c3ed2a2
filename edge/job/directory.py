"""A job's directory: `job.json`, a journal for each sortie, the revisions that were flown, and retractions."""

import hashlib
import json
import os
import re
from pathlib import Path

from edge.common.errors import InputError
from edge.common.output_files import write_atomic
from edge.config.job import JOB_FORMAT_VERSION, Job
from edge.job.retraction import Retraction, list_retraction_files, load_retractions

JOB_FILE_NAME = "job.json"
SORTIES_DIRECTORY = "sorties"
SORTIE_INDEX_FILE_NAME = (
    "sorties.txt"  # outside SORTIES_DIRECTORY, so that the loss of that whole directory is detected
)
MAX_JOB_FILE_BYTES = 48 << 20
SORTIE_ID_PATTERN = re.compile(r"\d{4,6}(-[0-9a-f]{8})?")
SHA256_PATTERN = re.compile("[0-9a-f]{64}")


class JobDirectory:
    def __init__(self, path: Path, job: Job | None = None) -> None:
        """With `job`, the directory is read as if its `job.json` held that job."""
        if path.name == JOB_FILE_NAME:
            path = path.parent
        self.path = path
        if job is None and not (path / JOB_FILE_NAME).is_file():
            raise InputError(f"{path} is not a job directory. Create one with `sprayline job new`, and pass it.")
        self._change_signature = None if job else self._read_change_signature()
        self.job = job or load_job(path / JOB_FILE_NAME)
        self._revisions: dict[str, Job] = {}

    def _read_change_signature(self) -> tuple[object, ...]:
        stat = (self.path / JOB_FILE_NAME).stat()
        return stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, list_retraction_files(self.path)

    def is_replaced(self) -> bool:
        """Return whether the job was amended, or coverage retracted, since it was loaded."""
        try:
            return self._read_change_signature() != self._change_signature
        except OSError:
            return True

    def is_writable(self) -> bool:
        paths = self.path, self.path / SORTIES_DIRECTORY, self.path / SORTIE_INDEX_FILE_NAME
        return self.path.is_dir() and all(os.access(path, os.W_OK) for path in paths if path.exists())

    def validate_writable(self) -> None:
        if not self.is_writable():
            raise InputError(
                f"Job {self.path} is not writable. Give its ownership to the user that runs `fly`; "
                "see docs/guides/install.md."
            )

    def list_journals(self) -> list[Path]:
        return sorted((self.path / SORTIES_DIRECTORY).glob("[0-9]*.jsonl"))

    def load_retractions(self) -> list[Retraction]:
        return load_retractions(self.path)

    def list_sortie_ids(self) -> list[str]:
        """Return every sortie known to have been flown. One known only from a gap in the numbers has no suffix."""
        sortie_ids = {get_sortie_id(path) for path in self.list_journals()} | self._read_sortie_index()
        numbers = {get_sortie_number(sortie_id) for sortie_id in sortie_ids}
        gaps = {f"{number:04d}" for number in range(1, max(numbers, default=0)) if number not in numbers}
        return sorted(sortie_ids | gaps)

    def _read_sortie_index(self) -> set[str]:
        try:
            lines = (self.path / SORTIE_INDEX_FILE_NAME).read_text("ascii", "replace").split()
        except FileNotFoundError:
            return set()
        return {line for line in lines if "-" in line and SORTIE_ID_PATTERN.fullmatch(line)}

    def register_sortie(self, sortie_id: str) -> None:
        """Append to the index. The leading newline ends any line that a power loss truncated."""
        with (self.path / SORTIE_INDEX_FILE_NAME).open("a", encoding="ascii") as file:
            file.write(f"\n{sortie_id}\n")
            file.flush()
            os.fsync(file.fileno())

    def find_missing_sorties(self) -> list[str]:
        """A journal is indexed after its header is on disk, so an indexed journal that is empty counts as missing."""
        present_ids = {get_sortie_id(path) for path in self.list_journals()} - self._read_sortie_index()
        present_ids |= {get_sortie_id(path) for path in self.list_journals() if path.stat().st_size}
        return [sortie_id for sortie_id in self.list_sortie_ids() if sortie_id not in present_ids]

    def validate_journals_present(self) -> None:
        """Raise `InputError` for a missing journal, unless a retraction has accepted its loss."""
        retracted_ids = {
            sortie_id
            for retraction in self.load_retractions()
            for sortie_id, end_s in retraction.sorties.items()
            if end_s is None
        }
        for sortie_id in self.find_missing_sorties():
            number = sortie_id.partition("-")[0]
            if not retracted_ids & {sortie_id, number}:
                raise InputError(
                    f"The journal of sortie {sortie_id} is missing from {self.path / SORTIES_DIRECTORY}, "
                    "so its ground could be sprayed twice. Copy the journal back, or accept that with "
                    f"`sprayline job retract {self.path} --sortie {sortie_id} --reason TEXT`."
                )

    def archive_revision(self) -> None:
        """Store the job beside the journals, so that they retain it through later amendments."""
        path = self._get_revision_path(compute_job_hash(self.job))
        if not path.exists():
            write_atomic(path, _serialize_job(self.job))

    def load_revision(self, sha256: object) -> Job | None:
        """Return the job that has this hash, or None if it was not archived."""
        if not (isinstance(sha256, str) and SHA256_PATTERN.fullmatch(sha256)):
            return None
        if not self._revisions:
            self._revisions[compute_job_hash(self.job)] = self.job
        if sha256 not in self._revisions and self._get_revision_path(sha256).is_file():
            job = load_job(self._get_revision_path(sha256), hint="Copy it again")
            self._revisions[compute_job_hash(job)] = job
        return self._revisions.get(sha256)

    def _get_revision_path(self, sha256: str) -> Path:
        return self.path / SORTIES_DIRECTORY / f"job-{sha256}.json"


def get_sortie_id(journal_path: Path) -> str:
    """Return the ID at the start of the name, without any suffix that a file manager gave a copy."""
    match = SORTIE_ID_PATTERN.match(journal_path.name)
    return match[0] if match else journal_path.stem


def get_sortie_number(sortie_id: str) -> int:
    """Return 0 for an ID that does not start with a sortie number."""
    return int(sortie_id.partition("-")[0]) if SORTIE_ID_PATTERN.fullmatch(sortie_id) else 0


def compute_job_hash(job: Job) -> str:
    """Return the SHA-256 of the re-serialised job. Defaults are excluded, so a new optional field keeps old hashes."""
    return hashlib.sha256(json.dumps(job.model_dump(mode="json", exclude_defaults=True)).encode()).hexdigest()


def load_job(path: Path, hint: str = "Create it again with `sprayline job new`") -> Job:
    try:
        if path.stat().st_size > MAX_JOB_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_JOB_FILE_BYTES >> 20} MB")
        document = json.loads(path.read_bytes())
        if document["version"] > JOB_FORMAT_VERSION:
            raise InputError(f"Job {path} has format version {document['version']}. Upgrade Sprayline to open it.")
        stored_hash = document.pop("sha256")
        job = Job.model_validate(document)
        if stored_hash != compute_job_hash(job):
            raise ValueError("it was modified after it was created")
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        cause = str(error).partition("\n")[0]
        raise InputError(f"{path} is corrupt ({cause}). {hint}.") from error
    return job


def save_job(directory: Path, job: Job) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    write_atomic(directory / JOB_FILE_NAME, _serialize_job(job))


def _serialize_job(job: Job) -> str:
    document = {
        "version": job.version,
        "sha256": compute_job_hash(job),
        **job.model_dump(mode="json", exclude_defaults=True),
    }
    return json.dumps(document, indent=1) + "\n"
