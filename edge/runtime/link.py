"""Creating the rig's autopilot session, and the lock that gives the link to one Sprayline process at a time."""

import errno
import hashlib
import os
import socket
from pathlib import Path

from edge.common.errors import InputError
from edge.config.rig import Rig
from firmware_bridge.address import parse_address
from firmware_bridge.session import Session, SessionConfig, read_signing_key
from firmware_bridge.transport import Transport
from firmware_bridge.valve import Valve


def create_session(rig: Rig, dry_run: bool, valve: Valve | None = None) -> Session:
    """The session connects on its first receive. `valve` overrides the rig's for priming, which flies no mission."""
    link = rig.link
    if link.address is None:
        raise InputError("The rig has no link.address. Set it to the autopilot's port, such as serial:/dev/ttyAMA0.")
    checks_mission_speed = valve is None and "AUTO" in rig.spray.modes
    config = SessionConfig(
        valve=valve or rig.valve,
        system_id=link.system_id,
        signing_key=read_signing_key(Path(link.signing_key_file)) if link.signing_key_file else None,
        uses_rangefinder=rig.spray.height_from == "rangefinder",
        dry_run=dry_run,
        requests_wind=True,
        allows_return=bool(rig.tank and rig.tank.auto_return),
        flow_meter_monitor=rig.tank.meter if rig.tank else None,
        speed_range_m_s=rig.spray.speed_m_s if checks_mission_speed else None,
    )
    transport = Transport(parse_address(link.address), link.baud, link.listen_beyond_loopback)
    return Session(transport, config)


def acquire_link_lock(session: Session) -> socket.socket:
    """Lock the link by binding an abstract socket, which the kernel releases however its last holder exits."""
    address = session.transport.address
    endpoint = (
        os.path.realpath(address.host_or_device) if address.scheme == "serial" else f"{address.scheme}:{address.port}"
    )
    lock = socket.socket(socket.AF_UNIX, socket.SOCK_STREAM)
    try:
        lock.bind(f"\0sprayline-{hashlib.sha256(endpoint.encode()).hexdigest()}")
    except OSError as error:
        lock.close()
        if error.errno != errno.EADDRINUSE:
            raise
        raise InputError(f"A second instance: another Sprayline is using {address}. Stop it first.") from error
    return lock
