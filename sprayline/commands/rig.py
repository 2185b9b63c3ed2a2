"""The `rig` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from edge.common.errors import InputError
from sprayline.options import OverwriteOption


def run_rig(
    board: Annotated[str | None, Option(help="raspberry-pi or jetson.")] = None,
    camera: Annotated[
        str | None,
        Option(help="module-2, module-3, module-3-wide, usb, rtsp or none. Default: module-3, or module-2 on jetson."),
    ] = None,
    nozzle_count: Annotated[
        int, Option("--nozzles", help="1 to 8. Several make a boom, with a master valve and a pump.")
    ] = 1,
    config: Annotated[
        Path | None, Option(metavar="RIG", help="Write no starter, only the .param file for this rig.")
    ] = None,
    out: Annotated[
        Path | None, Option(help="The file to write. A starter's .param file goes beside it. Default: print it.")
    ] = None,
    overwrite: OverwriteOption = False,
) -> None:
    """Write a commented starter rig, and the ArduPilot parameters that it needs."""
    from edge.config.rig_file import load_rig
    from ground.rig_setup.parameter_file import build_parameter_file
    from ground.rig_setup.rig_files import write_parameter_file, write_starter_files
    from ground.rig_setup.template import build_starter_rig

    if config:
        if board or camera or nozzle_count != 1:
            raise InputError("--config takes an existing rig. Leave out --board, --camera and --nozzles.")
        if out is None:
            print(build_parameter_file(load_rig(config)), end="")
        else:
            write_parameter_file(load_rig(config), out, overwrite)
            print(f"Wrote {out}.")
        return
    if board is None:
        raise InputError("Pass --board raspberry-pi or --board jetson, or --config for an existing rig's parameters.")
    text = build_starter_rig(board.lower(), camera.lower() if camera else None, nozzle_count)
    if out is None:
        print(text, end="")
        return
    parameter_path = write_starter_files(text, out, overwrite)
    print(f"Wrote {out}. Replace each `measure` with its value, then run `sprayline check`.")
    print(f"Wrote {parameter_path}. If you change an output, write it again with `sprayline rig --config {out}`.")
