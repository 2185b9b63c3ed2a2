"""Writes every result of `job records`: the application record, the maps and the report."""

import json
from pathlib import Path

from edge.common.output_files import staged_output_directory
from edge.job.directory import JobDirectory
from ground.jobs.application_record import build_application_record
from ground.jobs.as_applied_export import MAP_FILE_NAMES, write_maps
from ground.jobs.record_csv import write_passes_csv, write_products_csv, write_record_csv
from ground.jobs.record_schema import ApplicationRecord
from ground.reports.flight_page import REPORT_FILE_NAME
from ground.reports.job_pages import write_job_report, write_printable_record

RECORD_JSON_NAME = "record.json"
RECORD_CSV_NAME = "record.csv"
RECORD_PAGE_NAME = "record.html"
PRODUCTS_CSV_NAME = "products.csv"
PASSES_CSV_NAME = "passes.csv"
RESULT_NAMES = (
    RECORD_JSON_NAME,
    RECORD_CSV_NAME,
    PRODUCTS_CSV_NAME,
    PASSES_CSV_NAME,
    RECORD_PAGE_NAME,
    REPORT_FILE_NAME,
    *MAP_FILE_NAMES,
)


def write_records(job_directory: JobDirectory, output_directory: Path, overwrite: bool) -> ApplicationRecord:
    with staged_output_directory(output_directory, RESULT_NAMES, overwrite) as staging_directory:
        applied, record = build_application_record(job_directory)
        record["warnings"] += write_maps(staging_directory, applied, job_directory.job, record)
        (staging_directory / RECORD_JSON_NAME).write_text(json.dumps(record, indent=1, allow_nan=False) + "\n")
        write_record_csv(staging_directory / RECORD_CSV_NAME, record)
        write_products_csv(staging_directory / PRODUCTS_CSV_NAME, record)
        write_passes_csv(staging_directory / PASSES_CSV_NAME, record)
        write_printable_record(staging_directory / RECORD_PAGE_NAME, record, applied)
        write_job_report(staging_directory / REPORT_FILE_NAME, record, applied)
    return record
