"""Listening for connections."""

import socket

import uvicorn

from edge.common.errors import InputError
from sprayline.web.app import create_app
from sprayline.web.context import Console

SHUTDOWN_TIMEOUT_S = 1


def open_listener(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host} port {port}: {error}. Pass another --host or --port.") from error


def format_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = f"{socket.gethostname()}.local"
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def create_server(console: Console) -> uvicorn.Server:
    config = uvicorn.Config(
        create_app(console),
        log_level="warning",
        ws="none",
        proxy_headers=False,  # a client must not choose the address by which wrong passwords are counted
        server_header=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    return uvicorn.Server(config)
