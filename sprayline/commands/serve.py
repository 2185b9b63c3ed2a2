"""`sprayline serve`: the operator's console."""

import signal
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Annotated

from typer import Option

from edge.common.errors import InputError

DEFAULT_DATA_DIRECTORY = Path("sprayline-data")


def run_serve(
    demo: Annotated[bool, Option("--demo", help="Try everything on a simulated aircraft, field and job.")] = False,
    data: Annotated[
        Path | None,
        Option(help=f"The directory of jobs, models, records and uploads. Default: {DEFAULT_DATA_DIRECTORY}"),
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="RIG", help="The rig's YAML file. Default: that of the running `fly`.")
    ] = None,
    host: Annotated[str, Option(help="The address to listen on; 0.0.0.0 is every network.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="The port to listen on; 0 is any free one.")] = 8080,
    allow_host: Annotated[
        list[str] | None, Option(metavar="NAME", help="Another name by which browsers reach this computer.")
    ] = None,
    onboard: Annotated[
        bool, Option("--onboard", help="This is the aircraft's service: expect `fly`, and log no password.")
    ] = False,
    shutdown_file: Annotated[
        Path | None, Option(help="The file that the Shut down button creates, for systemd to act on.")
    ] = None,
) -> None:
    """Serve the operator's console, for a phone or a laptop."""
    from edge.runtime.aircraft_state import get_state_directory
    from sprayline.web.auth import PASSWORD_FILE
    from sprayline.web.context import Console
    from sprayline.web.server import create_server, format_url, open_listener
    from sprayline.web.settings import ConsoleSettings

    if demo and (data or config or onboard or shutdown_file):
        raise InputError("The demo has its own temporary files. Omit --data, --config, --onboard and --shutdown-file.")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        listener = stack.enter_context(open_listener(host, port))
        if demo:
            data = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="sprayline-demo-")))
        data = (data or DEFAULT_DATA_DIRECTORY).resolve()
        settings = ConsoleSettings(
            data_directory=data,
            state_directory=data / "state" if demo else get_state_directory().absolute(),
            rig_path=config.absolute() if config else None,
            allowed_hosts=tuple(allow_host or ()),
            is_onboard=onboard,
            is_demo=demo,
            shutdown_path=shutdown_file,
        )
        console = Console(settings)
        server = create_server(console)
        print(f"Console: {format_url(listener)}")
        print(f"The password is in {data / PASSWORD_FILE}" if onboard else f"Password: {console.password}")
        print(f"Files: {data}{', until the demo ends' if demo else ''}. Press Ctrl+C to end.", flush=True)
        server.run([listener])
