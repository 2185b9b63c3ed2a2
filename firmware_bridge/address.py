"""The autopilot's address: `serial:DEVICE`, `udp:HOST:PORT`, `udpin:HOST:PORT` or `tcp:HOST:PORT`."""

import re
from typing import NamedTuple

MAX_PORT = 65535


class Address(NamedTuple):
    scheme: str
    host_or_device: str  # a host name, or the path of a serial device
    port: int = 0  # 0 for a serial device

    def __str__(self) -> str:
        port_suffix = f":{self.port}" if self.port else ""
        return f"{self.scheme}:{self.host_or_device}{port_suffix}"


def parse_address(text: str) -> Address:
    """Raise ValueError if `text` is malformed. An absolute path is a serial device, even without `serial:`."""
    device_match = re.fullmatch(r"(?:serial:)?(/.+)", text, re.IGNORECASE)
    if device_match:
        return Address("serial", device_match[1])
    network_match = re.fullmatch(r"(udp|udpin|tcp):([\w.-]+):(\d{1,5})", text, re.IGNORECASE)
    if not network_match or not 0 < int(network_match[3]) <= MAX_PORT:
        raise ValueError("an address is serial:DEVICE, udp:HOST:PORT, udpin:HOST:PORT or tcp:HOST:PORT")
    scheme, host, port = network_match.groups()
    return Address(scheme.lower(), host, int(port))
