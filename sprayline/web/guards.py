"""The checks that every request passes before it reaches a route. A new route is guarded unless it is listed here."""

import socket
from urllib.parse import urlsplit

from fastapi import HTTPException, Request
from fastapi.responses import JSONResponse
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sprayline.web.context import Console

READ_METHODS = "GET", "HEAD"
SESSION_PATH = "/api/session"
UPLOAD_PREFIX = "/api/files/"
# None of these changes what a real aircraft sprays, except to stop it. Priming checks for arming itself.
ALLOWED_WHILE_ARMED = (
    ("POST", "/api/stop"),
    ("PUT", "/api/prime"),
    ("DELETE", "/api/prime"),
    ("DELETE", "/api/tasks"),
    ("POST", "/api/snapshots"),
    ("POST", "/api/demo"),
)
MAX_PUBLIC_BODY_BYTES = 1 << 10
MAX_JSON_BODY_BYTES = 4 << 20
MAX_UPLOAD_BYTES = 4 << 30
RESPONSE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; object-src 'none'; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class RequestGuard:
    def __init__(self, app: ASGIApp, console: Console) -> None:
        self._app = app
        self._console = console
        hostname = socket.gethostname()
        names = "localhost", "127.0.0.1", "::1", hostname, f"{hostname}.local", *console.settings.allowed_hosts
        self._allowed_hosts = {name.lower() for name in names}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in RESPONSE_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope)
        try:
            self._validate_host(request)
            _validate_origin(request)
            max_body_bytes = self._authorize_request(request)
            _validate_body_size(int(request.headers.get("content-length", 0)), max_body_bytes)
        except HTTPException as error:
            response = JSONResponse({"detail": error.detail}, error.status_code, error.headers)
            await response(scope, receive, send_with_headers)
            return
        await self._app(scope, _limit_body(receive, max_body_bytes), send_with_headers)

    def _validate_host(self, request: Request) -> None:
        """A foreign name means DNS rebinding: another site's page, whose name now resolves to this computer."""
        try:
            host = urlsplit(f"//{request.headers.get('host', '')}").hostname
        except ValueError:
            host = None
        local_address = request.scope["server"][0].removeprefix("::ffff:")
        if host != local_address and host not in self._allowed_hosts:
            raise HTTPException(400, "The Host header does not name this computer. Use its address, or --allow-host.")

    def _authorize_request(self, request: Request) -> int:
        """Return the size limit of the request's body, in bytes."""
        path = request.scope["path"]
        if path == SESSION_PATH or not path.startswith("/api"):
            return MAX_PUBLIC_BODY_BYTES
        self._validate_credentials(request)
        resource = "/".join(path.split("/")[:3])
        if request.method not in READ_METHODS and (request.method, resource) not in ALLOWED_WHILE_ARMED:
            self._console.aircraft.validate_disarmed()
        return MAX_UPLOAD_BYTES if request.method == "PUT" and path.startswith(UPLOAD_PREFIX) else MAX_JSON_BODY_BYTES

    def _validate_credentials(self, request: Request) -> None:
        scheme, _, password = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            self._console.authenticator.validate_password(password, get_client_address(request))
        elif not has_session(request, self._console):
            raise HTTPException(401, "Sign in first.")


def has_session(request: Request, console: Console) -> bool:
    authenticator = console.authenticator
    return authenticator.is_token_valid(request.cookies.get(authenticator.cookie_name, ""))


def get_client_address(request: Request) -> str:
    return request.client.host if request.client else ""


def _validate_origin(request: Request) -> None:
    """Another site may link to the page, but may not call the API."""
    headers = request.headers
    if request.method in READ_METHODS and not request.scope["path"].startswith("/api"):
        return
    is_foreign_origin = "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]
    if is_foreign_origin or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
        raise HTTPException(403, "The request comes from another site.")


def _validate_body_size(size_bytes: int, max_bytes: int) -> None:
    if size_bytes > max_bytes:
        raise HTTPException(413, f"The request body exceeds the limit of {max_bytes:,} bytes.", {"Connection": "close"})


def _limit_body(receive: Receive, max_bytes: int) -> Receive:
    """A chunked body declares no length, so it is counted as it arrives."""
    received_bytes = 0

    async def receive_within_limit() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        _validate_body_size(received_bytes, max_bytes)
        return message

    return receive_within_limit
