"""Reports and application records. The imports are local, because a flight report needs no GIS library."""

from pathlib import Path

from sprayline.web.worker import ProgressReporter


def write_flight_report(progress: ProgressReporter, record_path: Path, output_directory: Path, result: str) -> str:
    from ground.reports.record_report import write_record_report

    write_record_report(record_path, output_directory, overwrite=True, progress=progress)
    return result


def write_application_record(_: ProgressReporter, job_path: Path, output_directory: Path, result: str) -> str:
    from edge.job.directory import JobDirectory
    from ground.reports.job_export import write_records

    write_records(JobDirectory(job_path), output_directory, overwrite=True)
    return result
