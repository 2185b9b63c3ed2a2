"""Writes the results of `sprayline rig`."""

from pathlib import Path

from edge.common.errors import InputError
from edge.common.output_files import staged_output_directory, staged_output_file, validate_output_file
from edge.config.rig import Rig
from edge.config.rig_file import load_rig
from ground.rig_setup.parameter_file import build_parameter_file

PARAMETER_SUFFIX = ".param"


def write_starter_files(rig_text: str, rig_path: Path, overwrite: bool) -> Path:
    """Write the rig and its parameter file, or neither. Return the latter's path."""
    validate_output_file(rig_path, overwrite)
    parameter_path = rig_path.with_suffix(PARAMETER_SUFFIX)
    if parameter_path == rig_path:
        raise InputError(f"--out is {rig_path}, the name of the parameter file. Pass the rig's, such as rig.yaml.")
    with staged_output_directory(rig_path.parent, [rig_path.name, parameter_path.name], overwrite) as directory:
        (directory / rig_path.name).write_text(rig_text, "utf-8")
        (directory / parameter_path.name).write_text(build_parameter_file(load_rig(directory / rig_path.name)))
    return parameter_path


def write_parameter_file(rig: Rig, path: Path, overwrite: bool) -> None:
    with staged_output_file(path, overwrite) as staging_path:
        staging_path.write_text(build_parameter_file(rig))
